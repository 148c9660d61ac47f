import {
  closeSync,
  constants,
  createWriteStream,
  fstatSync,
  openSync,
  realpathSync,
  type Stats,
  type WriteStream,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { GateError, systemCodeOf } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import type { OpenRequest } from "../../policy/request.js";
import type { Redactor } from "../../redact/redactor.js";
import { realPathOf, statsOf } from "../../sandbox/disk.js";
import type { PathZones } from "../../sandbox/zones.js";
import { shellTextOf } from "../../shell/shell-text.js";
import type { Client } from "../client.js";

const { O_APPEND, O_CREAT, O_DIRECTORY, O_NOCTTY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY, O_WRONLY } = constants;
const { S_IWGRP, S_IWOTH, S_IWUSR } = constants;
/** Bounds memory when the disk stalls. */
const MAX_QUEUED_BYTES = 16 * 1024 * 1024;

const refused = (path: string, why: string): GateError =>
  new GateError("invalid", {
    what: "No terminal was opened.",
    why: `log_file ${printable(path)} ${why}.`,
    next: "Give a regular file in a folder of the workspace.",
  });

/** Resolves symlinks in its directory, so that the file which is judged is the one which is written. */
export const logPathOf = (path: string): string => join(realPathOf(dirname(path)) ?? dirname(path), basename(path));

/** The request that is judged: the same write, as a shell redirect. */
export const logRequestOf = (
  { client, tool }: { tool: string; client: Pick<Client, "workspace"> },
  path: string,
): OpenRequest => ({
  kind: "open",
  tool,
  command: `>> ${shellTextOf([path])}`,
  shell: "sh",
  cwd: client.workspace,
  env: {},
});

/** Root has no capabilities in the sandbox, so file modes apply to it there. For other users the kernel checks them. */
function modeAllowsWrite({ uid, gid, mode }: Stats): boolean {
  if (process.geteuid?.() !== 0) return true;
  const isInGroup = gid === process.getegid?.() || process.getgroups?.().includes(gid);
  return (mode & (uid === 0 ? S_IWUSR : isInGroup ? S_IWGRP : S_IWOTH)) !== 0;
}

/** The daemon is not sandboxed, so it applies the terminal's path rules itself. Returns the file's path on the host. */
export function writableHostPathOf(path: string, zones: PathZones | undefined): string {
  if (zones && !["write", "scratch"].includes(zones.accessAt(path)))
    throw refused(path, "is outside the paths that the sandbox can write");
  const hostPath = zones?.hostPath(path) ?? path;
  // Opening refuses it too, but by then a human may have been asked.
  if (statsOf(hostPath)?.isSymbolicLink()) throw refused(path, "is a symlink");
  const stats = statsOf(hostPath) ?? statsOf(dirname(hostPath));
  if (zones && stats && !modeAllowsWrite(stats)) throw refused(path, "is not writable by this user");
  return hostPath;
}

function openRegularFile(path: string): number {
  const directory = openSync(dirname(path), O_RDONLY | O_DIRECTORY);
  try {
    // Through the directory's descriptor, so that no symlink can be swapped in after the check.
    const through = process.platform === "linux" ? `/proc/self/fd/${directory}` : dirname(path);
    if (realpathSync.native(through) !== dirname(path)) throw refused(path, "is behind a symlink");
    const flags = O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    const file = openSync(join(through, basename(path)), flags, 0o600);
    const stats = fstatSync(file);
    if (stats.isFile() && stats.nlink === 1) return file;
    closeSync(file);
    throw refused(path, "is not a regular file, or has another hard link");
  } finally {
    closeSync(directory);
  }
}

/** Appends what a terminal shows, redacted, to a file that its agent chose. */
export class OutputLog {
  readonly #file: WriteStream;
  readonly #decoder = new StringDecoder("utf8");
  readonly #masker: ReturnType<Redactor["stream"]>;
  #remainingBytes: number;

  constructor(path: string, { redactor, policy, logger }: Client) {
    try {
      this.#file = createWriteStream(path, { fd: openRegularFile(path) });
    } catch (error) {
      const code = systemCodeOf(error);
      if (error instanceof GateError) throw error;
      throw refused(path, code === "ELOOP" ? "is a symlink" : `cannot be opened (${code})`);
    }
    this.#file.on("error", (error) => logger.error({ err: error }, "a log_file could not be written"));
    this.#masker = redactor.stream();
    this.#remainingBytes = policy.settings.audit.recording_max_bytes;
  }

  write(bytes: Uint8Array): void {
    if (!this.#file.writable) return;
    this.#remainingBytes -= bytes.length;
    if (this.#remainingBytes < 0) this.#stop("it reached its size limit");
    else if (this.#file.writableLength > MAX_QUEUED_BYTES) this.#stop("the disk could not keep up");
    else this.#file.write(this.#masker.write(this.#decoder.write(bytes)));
  }

  close(): void {
    if (this.#file.writable) this.#file.end(this.#masker.write(this.#decoder.end()) + this.#masker.end());
  }

  #stop(why: string): void {
    this.#file.end(`\r\n[ptygate: the log stops here: ${why}]\r\n`);
  }
}
