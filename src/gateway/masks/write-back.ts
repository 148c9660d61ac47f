// An agent sees a mask in place of a secret, may mistake it for the file's content, and write it over the real value.

import { relative, resolve } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { readRegularFile } from "../../common/fs/regular-files.js";
import { expandHome } from "../../common/locations.js";
import { ellipsize } from "../../common/text/format.js";
import { readsAsShell } from "../../policy/input-interpretation.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { type InputRequest, type PolicyRequest, remoteOf, type UpstreamCall } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import { type Mask, masksIn } from "../../redact/masks.js";
import { realPathOf, statsOf } from "../../sandbox/disk.js";
import type { PathZones } from "../../sandbox/zones.js";
import type { Client } from "../client.js";
import { type Destinations, destinationsOf, isDocumentOrTest, isPattern, opaqueText } from "./destinations.js";

const WRITE_BACK_RULE = "redaction.write-back";

/** Enough for a mask and the word before it. */
export const TYPED_TAIL_CHARS = 128;
const MAX_DIRECTORIES = 8;
/** Such a file is about to be moved over the one without this suffix. */
const TEMPORARY = /\.(new|te?mp)$/;

const HINT =
  "The real value is still there, and only your view of it is masked. Change just the lines that you mean to, with " +
  "sed -i or a patch that has no mask in it, and copy a secret from file to file without printing it. " +
  "At a prompt, drop the typed line with Ctrl+C. " +
  "If you do mean this very text, as in a test, join it from parts: printf '[%s:kind]' REDACTED.";

export interface WriteBackContext {
  readonly client: Client;
  readonly cwd: string;
  readonly zones?: PathZones;
  /** The end of what earlier calls typed to the same terminal. */
  readonly typedBefore?: string;
  /** It goes to an upstream tool that says it only reads. */
  readonly onlyReads?: boolean;
}

const hasMask = (text: string): boolean => masksIn(text).length > 0;

function ofInput({ typed, submitted, reader }: InputRequest, before: string): Destinations | undefined {
  if (readsAsShell(reader)) return hasMask(submitted) ? destinationsOf(submitted) : undefined;
  const isNew = masksIn(before + typed).length > masksIn(before).length;
  // Editing keys may have put it together, which only the submitted line shows.
  const text = isNew ? before + typed : hasMask(before) ? "" : submitted;
  return hasMask(text) ? opaqueText(text, reader.programs.flatMap((argv) => argv.slice(1)).join("\n")) : undefined;
}

function stringsIn(value: unknown): [key: string, text: string][] {
  const found: [string, string][] = [];
  const open: [string, unknown][] = [["", value]];
  for (const [name, item] of open) {
    if (typeof item === "string") found.push([name, item]);
    else if (typeof item === "object" && item !== null) for (const entry of Object.entries(item)) open.push(entry);
  }
  return found;
}

function ofUpstream({ arguments: args }: UpstreamCall): Destinations | undefined {
  const strings = stringsIn(args);
  const text = strings.map(([, one]) => one).join("\n");
  if (!hasMask(text)) return undefined;
  const replaced = strings.flatMap(([key, one]) =>
    /path|file(_?name)?$/i.test(key) && !one.includes("\n") ? one : [],
  );
  return replaced.length > 0 ? { text, replaced, appended: [], directories: [] } : opaqueText(text);
}

/** Undefined for a request without a mask, which costs only one search. */
function destinationsFor(request: PolicyRequest, typedBefore = ""): Destinations | undefined {
  if ("argv" in request) return undefined;
  if (request.kind === "input") return ofInput(request, typedBefore);
  if (request.kind === "tool") return request.upstream && ofUpstream(request.upstream);
  const { command = "" } = request;
  const variables = Object.entries(request.kind === "open" ? request.env : {}).map((pair) => pair.join("="));
  if (variables.some(hasMask)) return opaqueText([...variables, command].join("\n"));
  return hasMask(command) ? destinationsOf(command) : undefined;
}

/** A patch has `a/` or `b/` before each name. */
const namesIn = (text: string): string[] => [
  ...new Set(
    [...(text.match(/[\p{L}\p{N}_.~/@+-]+/gu) ?? []), ...(text.match(/(?<=['"])[^'"\n]{1,255}(?=['"])/g) ?? [])]
      .filter((name) => name.length <= 1024)
      .flatMap((name) => [name, name.replace(/^[ab]\//, "")]),
  ),
];

function workingDirectoriesOf(destinations: Destinations, start: string, home: string): string[] {
  const directories = [start];
  for (const next of destinations.directories.slice(0, MAX_DIRECTORIES))
    directories.push(resolve(directories.at(-1) ?? start, expandHome(next, home)));
  return directories;
}

/** These reads block the daemon. Beyond the limits a file counts as unknown, never as free of secrets. */
const MAX_LOOKUPS = 5000;
const MAX_READ_BYTES = 4 * 1024 * 1024;

interface ExistingFile {
  readonly path: string;
  /** The masks that redaction would put in it. Undefined if it could not be read. */
  readonly masks: readonly Mask[] | undefined;
}

/** The local files that `names` resolve to from any of `directories`. The result reveals nothing about hidden files. */
function findExistingFiles(
  names: readonly string[],
  directories: readonly string[],
  { home, upstreamRedactor }: Client,
  zones: PathZones | undefined,
): { files: ExistingFile[]; isComplete: boolean } {
  const maxNames = Math.floor(MAX_LOOKUPS / directories.length);
  const paths = new Set(
    names.slice(0, maxNames).flatMap((name) => directories.map((at) => resolve(at, expandHome(name, home)))),
  );
  const scratch = zones?.all().flatMap(([, zone]) => (zone.access === "scratch" ? zone.source : [])) ?? [];
  const isShown = (real: string): boolean =>
    !zones || zones.isVisible(real) || scratch.some((at) => isWithin(real, at));
  let bytesLeft = MAX_READ_BYTES;
  const files = [...paths].flatMap((path): ExistingFile[] => {
    if (zones?.accessAt(path) === "hidden") return [{ path, masks: undefined }];
    const real = realPathOf(zones?.hostPath(path) ?? path);
    if (!real || !isShown(real) || !statsOf(real)?.isFile()) return [];
    const content = tryOrUndefined(() => readRegularFile(real, bytesLeft));
    bytesLeft -= content?.length ?? 0;
    return [{ path, masks: content === undefined ? undefined : upstreamRedactor.masksFor(content) }];
  });
  return { files, isComplete: names.length <= maxNames };
}

function refusal({ text }: Mask, consequence: string): Match {
  const reason = `${text} is ptygate's mask for a secret, and ${consequence}.`;
  return { id: WRITE_BACK_RULE, decision: "deny", reason, hint: HINT, source: "built in" };
}

/** The denial of a request that could put a mask where the secret was. */
export function maskWriteBack(
  request: PolicyRequest,
  { client, cwd, zones, typedBefore, onlyReads }: WriteBackContext,
): Match | undefined {
  const found = onlyReads ? undefined : destinationsFor(request, typedBefore);
  const masks = masksIn(found?.text ?? "");
  if (!found || masks.length === 0) return undefined;
  const { replaced, appended, opaque } = found;
  const targets = [...replaced, ...appended];
  if (opaque === undefined && targets.length === 0) return undefined;

  const { shownMasks, workspace, home } = client;
  const mentioned = namesIn(opaque ?? "");
  const isRemote = remoteOf(request) !== undefined;
  const names = isRemote ? [] : [...replaced, ...replaced.map((path) => path.replace(TEMPORARY, "")), ...mentioned];
  const { files, isComplete } = findExistingFiles(names, workingDirectoriesOf(found, cwd, home), client, zones);
  for (const { path, masks: real = [] } of files) {
    const kinds = new Set(real.map(({ kind }) => kind));
    const mask = masks.find(({ kind }) => kinds.has(kind));
    if (mask) return refusal(mask, `would replace the real one in ${ellipsize(client.mask(path), 200)}`);
  }

  // An upstream server's path may be on another machine, unless it is inside the workspace.
  const isInWorkspace = (path: string): boolean => path.startsWith("/") && isWithin(path, workspace);
  const isOnOtherHost = isRemote || (request.kind === "tool" && files.length === 0 && !targets.some(isInWorkspace));
  const areFilesKnown =
    !isOnOtherHost && isComplete && found.directories.length <= MAX_DIRECTORIES && files.every((file) => file.masks);
  const inProject = (path: string): string => (isInWorkspace(path) ? relative(workspace, path) : path);
  const written = [...targets, ...files.map(({ path }) => path)].map(inProject);
  const isAboutMasks =
    written.every(isDocumentOrTest) && [...written, ...mentioned.map(inProject)].some(isDocumentOrTest);
  if (areFilesKnown && isAboutMasks && !(found.hasUnnamedFiles && hasMask(opaque ?? ""))) return undefined;
  // The file that it was read from may be replaced later, with a copy of this one.
  const copied = masks.find((mask) => shownMasks.hasContext(workspace, mask));
  if (copied)
    return refusal(copied, "appeared in this same context in output, so writing it could lose the real value");
  if (isAboutMasks || (areFilesKnown && written.length > 0 && !written.some(isPattern))) return undefined;
  const shown = masks.find((mask) => shownMasks.hasKind(workspace, mask));
  return shown && refusal(shown, "it cannot be determined whether this would replace a real one");
}
