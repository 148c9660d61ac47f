// What cannot be looked at is, to the sandbox's programs too, not there.
import { type Dirent, lstatSync, readdirSync, readFileSync, realpathSync, type Stats } from "node:fs";
import { ifVisible } from "../common/processes.js";

export const statsOf = (path: string): Stats | undefined => ifVisible(() => lstatSync(path, { throwIfNoEntry: false }));

/** Undefined when nothing is there. */
export const realPathOf = (path: string): string | undefined =>
  statsOf(path) && ifVisible(() => realpathSync.native(path));

export const entriesIn = (folder: string): Dirent[] =>
  ifVisible(() => readdirSync(folder, { withFileTypes: true })) ?? [];

export const namesIn = (folder: string): string[] => entriesIn(folder).map(({ name }) => name);

/** Only of a plain file, since an agent may have put a pipe in its place. */
export const textIn = (file: string): string =>
  (statsOf(file)?.isFile() && ifVisible(() => readFileSync(file, "utf8"))) || "";
