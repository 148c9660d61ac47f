import { isSame, listAt, valueAt } from "./edits/config-document.js";
import type { Path } from "./edits/text-editor.js";

export const PURPOSES = ["launch", "loading", "shell", "prompts", "variables"] as const;

export type Purpose = (typeof PURPOSES)[number];

/** A key in one of a client's files. */
export interface Location {
  readonly file: string;
  readonly path: Path;
}

/** One thing that a client's file must say. */
export interface Setting extends Location {
  readonly purpose: Purpose;
  /** `set` replaces the user's value, `default` yields to it, and `item` joins a list. */
  readonly mode: "set" | "default" | "item";
  readonly value: unknown;
  /** A new key must follow the others, since the last that matches wins. */
  readonly isLast?: boolean;
  /** Another setting of the user's has the same effect, so `doctor` does not miss this one. */
  readonly isMet?: boolean;
}

export const below = ({ file, path }: Location, ...keys: Path): Location => ({ file, path: [...path, ...keys] });

export const keyIn = (file: string, ...path: Path): Location => ({ file, path });

const maker =
  (mode: Setting["mode"]) =>
  (purpose: Purpose, location: Location, value: unknown, more?: Pick<Setting, "isLast" | "isMet">): Setting => ({
    ...location,
    purpose,
    mode,
    value,
    ...more,
  });

export const set = maker("set");
export const byDefault = maker("default");
export const item = maker("item");

type Statement = Pick<Setting, "path" | "mode" | "value">;

/** The file has this very value. */
export const isWritten = (root: unknown, { path, mode, value }: Statement): boolean =>
  mode === "item" ? listAt(root, ...path).some((one) => isSame(one, value)) : isSame(valueAt(root, ...path), value);

export const isSatisfied = (root: unknown, setting: Statement): boolean =>
  setting.mode === "default" ? valueAt(root, ...setting.path) !== undefined : isWritten(root, setting);
