// Git itself reads and edits its configuration here, since any other parser could be made to disagree with it.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { sha256 } from "../../common/digests.js";
import { bytesOfPath, nameFromBytes } from "../../common/fs/file-names.js";
import { GIT_VARIABLES } from "../../common/process/safe-git.js";

/** The values of each key, in order. */
export type GitSettings = ReadonlyMap<string, readonly string[]>;
export type GitEdit = readonly [key: string, values: readonly string[]];

const MAX_CACHED = 64;
/** Each costs a run of git. */
const MAX_EDITS = 40;
const cache = new Map<string, GitSettings | undefined>();

function gitConfig(args: readonly string[], cwd: string, input?: Buffer): Buffer | undefined {
  const { status, stdout } = spawnSync("git", ["config", "--no-includes", ...args], {
    cwd,
    env: GIT_VARIABLES,
    input,
    timeout: 5000,
    killSignal: "SIGKILL",
    maxBuffer: 16 * 1024 * 1024,
  });
  return status === 0 ? stdout : undefined;
}

function parse(content: Buffer): GitSettings | undefined {
  const listing = gitConfig(["--file", "-", "--list", "-z"], "/", content);
  if (!listing) return undefined;
  const settings = new Map<string, string[]>();
  for (const entry of listing.toString("latin1").split("\0").slice(0, -1)) {
    const [key = "", ...lines] = entry.split("\n").map((line) => nameFromBytes(Buffer.from(line, "latin1")));
    const values = settings.get(key) ?? [];
    values.push(lines.length > 0 ? lines.join("\n") : "true");
    settings.set(key, values);
  }
  return settings;
}

/** Undefined if git rejects the content. */
export function gitSettingsOf(content: Buffer): GitSettings | undefined {
  if (content.length === 0) return new Map();
  const key = sha256(content);
  if (cache.size > MAX_CACHED) cache.clear();
  if (!cache.has(key)) cache.set(key, parse(content));
  return cache.get(key);
}

/** `content` with these keys replaced, or undefined if that cannot be done exactly. `scratch` is a private folder. */
export function withGitSettings(content: Buffer, edits: readonly GitEdit[], scratch: string): Buffer | undefined {
  const texts = edits.flat(2);
  const isArgument = (text: string): boolean => bytesOfPath(text).toString() === text;
  if (texts.length > MAX_EDITS || !texts.every(isArgument)) return undefined;
  const folder = mkdtempSync(join(scratch, "edit-"));
  try {
    const file = join(folder, "config");
    writeFileSync(file, content);
    for (const [key, values] of edits) {
      gitConfig(["--file", "config", "--unset-all", "--", key], folder);
      for (const value of values) gitConfig(["--file", "config", "--add", "--", key, value], folder);
    }
    const edited = readFileSync(file);
    const expected = [...new Map([...(gitSettingsOf(content) ?? []), ...edits])].filter(([, all]) => all.length > 0);
    return isDeepStrictEqual(gitSettingsOf(edited), new Map(expected)) ? edited : undefined;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
