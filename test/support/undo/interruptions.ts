import { watch } from "node:fs";
import { onCleanup } from "../cleanup.js";

/** Enough different files that a test can interrupt their save or restore. */
export const manyFiles = (directory, count = 600) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`${directory}/${at}`, `file ${at}`]));

/** Resolves as soon as a name that matches `pattern` appears in `directory`. */
export function whenCreatedIn(directory, pattern = /./) {
  return new Promise((resolve) => {
    const watcher = watch(directory, (_event, name) => {
      if (!pattern.test(name)) return;
      watcher.close();
      resolve();
    });
    onCleanup(() => watcher.close());
  });
}
