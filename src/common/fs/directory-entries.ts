import { type Dirent, opendirSync } from "node:fs";

/** Unlike `readdirSync` this reads lazily, so a caller can stop early in a directory that an agent has flooded. */
export function* directoryEntries(path: string): Generator<Dirent> {
  const directory = opendirSync(path, { bufferSize: 256 });
  try {
    for (let entry = directory.readSync(); entry; entry = directory.readSync()) yield entry;
  } finally {
    directory.closeSync();
  }
}
