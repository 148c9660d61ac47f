// An OAuth client's secret belongs to its makers, so it is read from the user's own copy of the client.
import { dirname, join } from "node:path";
import { tryOrUndefined } from "../../../common/errors.js";
import { readRegularFile } from "../../../common/fs/regular-files.js";
import type { CredentialOwner } from "../../../credentials/broker.js";
import { namesIn, statsOf } from "../../../sandbox/disk.js";
import type { LoginEntry } from "./profile-schema.js";

const MAX_FILE_BYTES = 64_000_000;
/** The daemon reads them on its own thread. The largest come first, since a bundle has the client's core in those. */
const MAX_FILES = 8;

/** Where a package is, from the folder of an installation: npm's own, then pnpm's, Volta's, and asdf's or mise's. */
const PACKAGE_FOLDERS = [
  "<package>",
  "global/*/node_modules/<package>",
  "tools/image/packages/<package>/lib/node_modules/<package>",
  "{installs,tools}/*/*/lib/node_modules/<package>",
  "versions/*/lib/node_modules/<package>",
];

/** A part of `pattern` is a name, `*` with an ending, or names in braces. */
function pathsIn(folder: string, pattern: string): string[] {
  const step = (from: string, part: string): string[] => {
    if (part.startsWith("*")) return namesIn(from).filter((name) => name.endsWith(part.slice(1)));
    return part.startsWith("{") ? part.slice(1, -1).split(",") : [part];
  };
  return pattern
    .split("/")
    .reduce((found, part) => found.flatMap((from) => step(from, part).map((name) => join(from, name))), [folder]);
}

/** `roots` are the folders that the client is installed in. Throws unless a copy that no agent can change has it. */
export function clientSecretOf(
  owner: CredentialOwner,
  roots: readonly string[],
  from: NonNullable<LoginEntry["client_secret"]>,
  clientId: string,
): string {
  const places = PACKAGE_FOLDERS.map((place) => place.replaceAll("<package>", from.package));
  const candidates = roots
    .flatMap((root) => places.flatMap((place) => pathsIn(root, place)))
    .flatMap((folder) => from.files.flatMap((pattern) => pathsIn(folder, pattern)))
    .map((path) => ({ path, size: statsOf(path)?.size ?? 0 }))
    .filter(({ path, size }) => size > 0 && ![path, dirname(path)].some((one) => owner.agentCanChange(one)))
    .sort((a, b) => b.size - a.size);
  for (const { path } of candidates.slice(0, MAX_FILES)) {
    const text = tryOrUndefined(() => readRegularFile(path, MAX_FILE_BYTES));
    const secret = text?.includes(clientId) && new RegExp(from.pattern).exec(text)?.[1];
    if (secret) return secret;
  }
  throw new Error(
    `a refresh needs the OAuth client secret of ${from.package}, and no installation that is out of agents' reach has it`,
  );
}
