import * as fs from "node:fs";
import fc from "fast-check";
import { systemCodeOf } from "../../../src/common/errors.js";
import { fsPath } from "../../../src/common/fs/file-names.js";
import { snapshotOf } from "./tree-snapshot.js";

/** Few, so that operations meet. "a.b" sorts between "a" and "a/b", and the lone surrogate is the byte 0xff. */
const NAMES = ["a", "b", "a.b", "-x \n'\"\\*", "é😀", "c\udcff", "\uFFFD"];
/** A whole number of seconds, which `utimes` can set again exactly. */
const OLD_TIME = 1_600_000_000;

const remove = (path) => fs.rmSync(path, { recursive: true, force: true });

/** Each takes paths: `file` and `any` exist, `place` may or may not, and `spare` does not. */
const IN_PLACE = {
  write({ file, text }) {
    fs.writeFileSync(file, text);
    fs.utimesSync(file, OLD_TIME, OLD_TIME);
  },
  append: ({ file, text }) => fs.appendFileSync(file, text),
  truncate: ({ file }) => fs.truncateSync(file, fs.statSync(file).size >> 1),
  rewriteKeepingSizeAndTime({ file, text }) {
    const { size, mtimeMs } = fs.statSync(file);
    fs.writeFileSync(file, Buffer.alloc(size, text), { flag: "r+" });
    fs.utimesSync(file, OLD_TIME, mtimeMs / 1000);
  },
  touch: ({ file }) => fs.utimesSync(file, OLD_TIME, OLD_TIME),
  chmod({ any, choice }) {
    const stats = fs.lstatSync(any);
    const modes = stats.isDirectory() ? [0o700, 0o755, 0o2775] : [0o600, 0o644, 0o755];
    if (!stats.isSymbolicLink()) fs.chmodSync(any, modes[choice % modes.length]);
  },
  link: ({ file, place }) => fs.linkSync(file, place),
};

const replacing = (create) => (paths) => {
  remove(paths.place);
  create(paths);
};

const OPERATIONS = {
  ...IN_PLACE,
  file: replacing(({ place, text }) => fs.writeFileSync(place, text)),
  directory: replacing(({ place }) => fs.mkdirSync(place)),
  filledDirectory: replacing(({ place, text }) => {
    fs.mkdirSync(Buffer.concat([Buffer.from(place), Buffer.from("/a")]), { recursive: true });
    fs.writeFileSync(Buffer.concat([Buffer.from(place), Buffer.from("/a/b")]), text);
  }),
  symlink: replacing(({ place, choice }) => fs.symlinkSync(fsPath(NAMES[choice % NAMES.length]), place)),
  delete: ({ any }) => remove(any),
  rename: ({ any, place }) => fs.renameSync(any, place),
  replaceWithCopy({ file, spare }) {
    fs.copyFileSync(file, spare);
    fs.renameSync(spare, file);
  },
  swap({ any, other, spare }) {
    if (String(other).startsWith(String(any)) || String(any).startsWith(String(other))) return;
    fs.renameSync(any, spare);
    fs.renameSync(other, any);
    fs.renameSync(spare, other);
  },
};

/** The numbers choose among the paths that exist when it is applied. */
export const fileOperation = fc.tuple(fc.constantFrom(...Object.keys(OPERATIONS)), fc.nat(99), fc.nat(99), fc.nat(99));

let writes = 0;

/** An operation that does not fit the tree, such as a rename onto a full directory, does nothing. */
export function applyOperations(root, operations) {
  let hasLinked = false;
  for (const [name, first, second, choice] of operations) {
    // inotify cannot show a write through a hard link that is made and removed between two checkpoints.
    if (hasLinked && !(name in IN_PLACE)) continue;
    hasLinked ||= name === "link";
    const tree = snapshotOf(root);
    const all = Object.keys(tree).sort();
    const ofType = (type) => all.filter((path) => tree[path].startsWith(type));
    const below = all.filter((path) => path !== ".");
    const pick = (paths, at, suffix = "") => fsPath(`${root}/${paths[at % paths.length] ?? "missing/path"}${suffix}`);
    try {
      OPERATIONS[name]({
        file: pick(ofType("file"), first),
        any: pick(below, first),
        other: pick(below, second),
        place: pick(ofType("directory"), second, `/${NAMES[choice % NAMES.length]}`),
        spare: `${root}/spare`,
        text: `${writes++} was written`,
        choice,
      });
    } catch (error) {
      if (!/^E(NOENT|EXIST|NOTDIR|ISDIR|NOTEMPTY|INVAL)$/.test(systemCodeOf(error) ?? "")) throw error;
    }
  }
}
