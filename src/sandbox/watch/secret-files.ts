import { constants, readlinkSync, readSync } from "node:fs";
import { basename, join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { openRegularFile, withDescriptor } from "../../common/fs/regular-files.js";
import { impersonatedAccount, runAsUser } from "../../common/impersonation.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { isDotenvFile, isSecretFile } from "../../redact/env-files/file-names.js";
import { type FileSecret, secretsInFile } from "../../redact/env-files/file-secrets.js";
import { realPathOf } from "../disk.js";
import { sharedByKey, TreeWatcher } from "./tree-watcher.js";

/** Only this much of a file is read. */
export const MAX_FILE_BYTES: number = 128 * 1024;
/** All output is searched for each one. Those of files that are gone are dropped first. */
const MAX_SECRETS = 500;

/** An agent can rewrite these files without pause, and make them slow to parse, so reading has a budget of CPU time. */
const BURST_MS = 500;
const SHARE_OF_TIME = 0.1;
const MIN_COST_MS = 1;

const DEPENDENCIES =
  /^(?:\.git|node_modules|bower_components|\.?venv|site-packages|\.tox|__pycache__|Pods|\.terraform)$/;
const LARGE_OUTPUT = /^(?:target|\.cache|\.gradle|\.turbo|\.yarn|\.pnpm-store|DerivedData)$/;
/** In home these hold programs and media. A project is seldom deeper than ~/src/host/owner/project/app. */
const NO_PROJECTS = /^(?:\..*|Library|Applications|Music|Movies|Pictures|Videos|snap|sdk|pkg|vendor|(?:ana|mini)\w+3)$/;
const HOME_DEPTH = 5;

export interface FoundSecret extends FileSecret {
  /** The real path of its file. */
  readonly file: string;
}

const buffer = Buffer.allocUnsafeSlow(MAX_FILE_BYTES);
const shared = sharedByKey<SecretFiles>();

/** The real path comes from the descriptor, since an agent could swap its own file for a symlink to a hidden one. */
function readSecrets(path: string): FoundSecret[] {
  return withDescriptor(openRegularFile(path, constants.O_RDONLY), (descriptor) => {
    const file = tryOrUndefined(() => readlinkSync(`/proc/self/fd/${descriptor}`)) ?? realPathOf(path) ?? path;
    const length = readSync(descriptor, buffer);
    // PowerShell's `>` writes UTF-16.
    const text = buffer.toString(length > 1 && buffer.readUInt16LE() === 0xfeff ? "utf16le" : "utf8", 0, length);
    return secretsInFile(text).map((secret) => ({ ...secret, file }));
  });
}

/** The `.env` files and their equivalents in one tree, and the secrets that they have or once had. */
export class SecretFiles {
  /** Grows whenever a file appears or changes. */
  revision = 0;
  readonly #account = impersonatedAccount();
  readonly #watcher: TreeWatcher;
  readonly #unread = new Set<string>();
  readonly #inFile = new Map<string, readonly FoundSecret[]>();
  #secrets: readonly FoundSecret[] = [];
  #budgetMs = BURST_MS;
  #allowedAt = performance.now();

  private constructor(root: string, enters: (directory: string) => boolean) {
    const isSkipped = (name: string): boolean => DEPENDENCIES.test(name) || LARGE_OUTPUT.test(name);
    this.#watcher = new TreeWatcher({
      root,
      enters: (directory) => !isSkipped(basename(directory)) && enters(directory),
      wants: (path, isDirectory) => !isDirectory && isSecretFile(path.slice(path.lastIndexOf("/") + 1)),
      onFound: (path) => {
        this.#unread.add(path);
        this.revision++;
      },
      watchesContent: true,
    });
  }

  static inWorkspace(workspace: string): SecretFiles {
    return shared(`workspace ${workspace}`, () => new SecretFiles(workspace, () => true));
  }

  /** Those of the other projects under home. The workspace is left out, or a flood of files in it could displace them. */
  static inHome(given: string, workspace: string): SecretFiles {
    const home = realPathOf(given) ?? given;
    const depthOf = (directory: string): number => directory.slice(join(home, "/").length).split("/").length;
    const enters = (directory: string): boolean =>
      !isWithin(directory, workspace) && !NO_PROJECTS.test(basename(directory)) && depthOf(directory) <= HOME_DEPTH;
    return shared(`home ${home}\0${workspace}`, () => new SecretFiles(home, enters));
  }

  /** The same array for as long as the secrets are the same. */
  get secrets(): readonly FoundSecret[] {
    this.update();
    return this.#secrets;
  }

  /** A toolchain has files such as `go.env` too, so one that is no dotenv file counts only if it has a secret. */
  get paths(): string[] {
    this.update();
    return [...this.#watcher.found].filter((path) => isDotenvFile(basename(path)) || this.#inFile.get(path)?.length);
  }

  update(): void {
    this.#watcher.update();
    if (this.#unread.size > 0) runAsUser(this.#account, () => this.#readChanged());
  }

  #readChanged(): void {
    const now = performance.now();
    this.#budgetMs = Math.min(BURST_MS, this.#budgetMs + (now - this.#allowedAt) * SHARE_OF_TIME);
    this.#allowedAt = now;
    if (this.#budgetMs <= 0) return;
    for (const path of this.#unread) {
      if (this.#budgetMs <= 0) break;
      this.#unread.delete(path);
      const before = process.cpuUsage();
      this.#inFile.set(path, tryOrUndefined(() => readSecrets(path)) ?? []);
      this.#budgetMs -= Math.max(process.cpuUsage(before).user / 1000, MIN_COST_MS);
    }
    this.revision++;
    this.#merge();
  }

  #merge(): void {
    for (const path of this.#inFile.keys()) if (!this.#watcher.found.has(path)) this.#inFile.delete(path);
    const current = [...this.#inFile].sort(([a], [b]) => a.length - b.length).flatMap(([, secrets]) => secrets);
    const keyOf = ({ lead, value, file }: FoundSecret): string => `${file}\0${lead}\0${value}`;
    const merged = [...new Map([...current, ...this.#secrets].map((one) => [keyOf(one), one]))].slice(0, MAX_SECRETS);
    const known = new Set(this.#secrets.map(keyOf));
    if (merged.some(([key]) => !known.has(key))) this.#secrets = merged.map(([, secret]) => secret);
  }
}
