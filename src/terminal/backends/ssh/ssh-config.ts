// Which files ssh reads its configuration from. They can run commands: `Match exec` does even for `ssh -G`.
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { tryOrUndefined } from "../../../common/errors.js";
import { exists } from "../../../common/impersonation.js";
import { namesIn, readTextOrEmpty, resolveSymlinks } from "../../../sandbox/disk.js";

export interface SshConfigContext {
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly home: string;
  readonly config?: string;
}

const SYSTEM_FOLDER = "/etc/ssh";
const INCLUDE = /^[ \t]*"?include"?[ \t=]+(.*)$/gim;
const WORD = /(?:[^\s"'\\]|\\.|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')+/g;
const QUOTING = /\\(.)|"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'/g;
const WILDCARDS = /[*?[].*[*?\]]|[*?]/s;

/** ssh uses the home in the user database, and ignores HOME. */
export const accountHomeOr = (home: string): string => tryOrUndefined(() => userInfo().homedir) ?? home;

/** The file to pass with `-F`, if ssh would not find it by itself. */
export function namedConfigOf({ config, home }: SshConfigContext): string | undefined {
  const inHome = join(home, ".ssh/config");
  return config ?? (accountHomeOr(home) !== home && exists(inHome) ? inHome : undefined);
}

function includesIn(text: string): string[] {
  return [...text.matchAll(INCLUDE)].flatMap(([, rest = ""]) => {
    const words = rest.match(WORD) ?? [];
    const comment = words.findIndex((word) => word.startsWith("#"));
    return (comment < 0 ? words : words.slice(0, comment)).map((word) =>
      word.replace(QUOTING, (_, escaped, double, single) => escaped ?? (double ?? single).replace(/\\(.)/g, "$1")),
    );
  });
}

/** Newer releases expand variables and tokens. One that depends on the host may be anything. */
function expandTokens(word: string, { env }: SshConfigContext, home: string, folder: string): string {
  const path = word
    .replace(/\$\{(\w+)\}|%(.)/g, (_, name, token) => (name ? (env[name] ?? "") : token === "d" ? home : "*"))
    .replace(/^~([^/]*)/, (_, user) => (user ? join(dirname(home), user) : home));
  return path.startsWith("/") ? path : `${folder}/${path}`;
}

/** At least the files that a pattern matches, and the folders in which a new file could match it. */
function expand(pattern: string): { files: string[]; folders: string[] } {
  const folders: string[] = [];
  let files = [""];
  for (const part of pattern.split("/").filter(Boolean)) {
    const [head = "", tail] = part.split(WILDCARDS);
    if (tail !== undefined) folders.push(...files.map((folder) => `${folder}/`));
    const fits = (name: string): boolean => name.startsWith(head) && name.endsWith(tail ?? "");
    files = files.flatMap((folder) =>
      (tail === undefined ? [part] : namesIn(`${folder}/`).filter(fits)).map((name) => `${folder}/${name}`),
    );
  }
  return { files, folders };
}

/** Every path through which somebody could add to the configuration, whichever `Host` or `Match` it is under. */
export function* configSourcesOf(context: SshConfigContext): Generator<string> {
  const homes = new Set([context.home, accountHomeOr(context.home)]);
  const seen = new Set<string>();
  function* from(file: string, isSystemWide: boolean): Generator<string> {
    yield file;
    const { real } = resolveSymlinks(file);
    if (seen.has(`${isSystemWide} ${real}`)) return;
    seen.add(`${isSystemWide} ${real}`);
    for (const word of includesIn(readTextOrEmpty(real))) {
      for (const home of homes) {
        const { files, folders } = expand(
          expandTokens(word, context, home, isSystemWide ? SYSTEM_FOLDER : join(home, ".ssh")),
        );
        yield* folders;
        for (const included of files) yield* from(included, isSystemWide);
      }
    }
  }
  const named = namedConfigOf(context);
  yield* from(named ?? join(accountHomeOr(context.home), ".ssh/config"), false);
  if (!named) yield* from(join(SYSTEM_FOLDER, "ssh_config"), true);
}
