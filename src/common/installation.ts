// A daemon loads code, rules and the supervisor long after its start, so it must notice when they are replaced.
import { readdirSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { tryOrUndefined } from "./errors.js";
import { exists, runAsRoot } from "./impersonation.js";
import { BUILD, builtFile, manifestOnDisk, PACKAGE_ROOT, readBuild, VERSION } from "./package-info.js";

interface Snapshot {
  readonly files: string | undefined;
  readonly libraries: readonly string[];
  readonly node: string | undefined;
  readonly remedy: string;
}

let atStart: Snapshot | undefined;

/** Names and sizes but no timestamps, so that reinstalling the same build is not a change. */
const listFiles = (): string =>
  ["dist", "policies"]
    .flatMap((directory) =>
      readdirSync(join(PACKAGE_ROOT, directory), { recursive: true, encoding: "utf8" }).map((name) => {
        const stats = statSync(join(PACKAGE_ROOT, directory, name));
        return `${name} ${stats.isFile() && stats.size}`;
      }),
    )
    .sort()
    .join("\n");

function libraryDirectories(): string[] {
  const { paths } = createRequire(import.meta.url).resolve;
  return Object.keys(manifestOnDisk().dependencies).flatMap(
    (name) => (paths(name) ?? []).map((directory) => join(directory, name)).find(exists) ?? [],
  );
}

function nodeStamp(): string | undefined {
  const stats = tryOrUndefined(() => statSync(process.execPath));
  return stats && `${stats.size} ${stats.mtimeMs}`;
}

/** A daemon calls this once, as it starts. */
export function snapshotInstallation(remedy: string): void {
  atStart = {
    files: tryOrUndefined(listFiles),
    libraries: tryOrUndefined(libraryDirectories) ?? [],
    node: nodeStamp(),
    remedy,
  };
}

function changeSince({ files, libraries, node }: Snapshot): string | undefined {
  const ownPackage = `its package in ${PACKAGE_ROOT}`;
  if (!exists(builtFile("daemon/main.js"))) return `${ownPackage} was moved or deleted`;
  const version = tryOrUndefined(manifestOnDisk)?.version;
  if (version && version !== VERSION) return `${ownPackage} was replaced by version ${version}`;
  if (readBuild() !== BUILD || tryOrUndefined(listFiles) !== files) return `${ownPackage} was upgraded or rebuilt`;
  const library = libraries.find((directory) => !exists(directory));
  if (library) return `its library ${library} was moved or deleted`;
  return nodeStamp() === node ? undefined : `its Node, ${process.execPath}, was replaced or deleted`;
}

/** The mismatch and its remedy, if this process is a daemon whose installation has changed. It takes a millisecond or two. */
export function outdatedNotice(): string | undefined {
  const snapshot = atStart;
  const change = snapshot && runAsRoot(() => changeSince(snapshot));
  if (!change) return undefined;
  return `The running ptygate daemon (process ${process.pid}, version ${VERSION}) is outdated: ${change} after it started. ${snapshot.remedy}`;
}
