// The presets, packs and tables in policies/. They are part of the installed program, and are read once like its code.
import { readdirSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { GateError, messageOf } from "../../common/errors.js";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { type PolicyDocument, parseShippedDocument } from "../load/document.js";

export const damagedFileError = (file: string, why: string): GateError =>
  new GateError("bad_config", { what: `ptygate's own ${file} cannot be used.`, why, next: "Reinstall ptygate." });

/** In this file, a relative path starts at the package's root. */
export const shippedFilesIn = (directory: string): string[] =>
  readdirSync(resolve(PACKAGE_ROOT, directory))
    .filter((name) => name.endsWith(".toml"))
    .sort()
    .map((name) => `${directory}/${name}`);

export const shippedText = (file: string): string => readFileSync(resolve(PACKAGE_ROOT, file), "utf8");

export function shippedDocument(file: string): PolicyDocument {
  try {
    return parseShippedDocument(file, shippedText(file));
  } catch (error) {
    throw damagedFileError(file, messageOf(error));
  }
}
