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
    next: "Give a plain file in a folder of the workspace.",
  });

/** With the links of its folder followed, so that the file which is judged is the one which is written. */
export const logPathOf = (path: string): string => join(realPathOf(dirname(path)) ?? dirname(path), basename(path));

/** The same write, as a shell here would make it. */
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

/** Root has no capabilities in the sandbox, so there the mode binds it too. Any other user it binds here as well. */
function modeLetsWrite({ uid, gid, mode }: Stats): boolean {
  if (process.geteuid?.() !== 0) return true;
  const isInGroup = gid === process.getegid?.() || process.getgroups?.().includes(gid);
  return (mode & (uid === 0 ? S_IWUSR : isInGroup ? S_IWGRP : S_IWOTH)) !== 0;
}

/** The daemon is in no sandbox, so it must keep to the terminal's by itself. Returns where the machine has the file. */
export function writableHostPathOf(path: string, zones: PathZones | undefined): string {
  if (zones && !["write", "scratch"].includes(zones.accessAt(path)))
    throw refused(path, "is where the sandbox lets nothing be written");
  const place = zones?.hostPath(path) ?? path;
  // Opening refuses it too, but by then a human may have been asked.
  if (statsOf(place)?.isSymbolicLink()) throw refused(path, "is a link");
  const stats = statsOf(place) ?? statsOf(dirname(place));
  if (zones && stats && !modeLetsWrite(stats)) throw refused(path, "is not this user's to write");
  return place;
}

function openPlainFile(path: string): number {
  const folder = openSync(dirname(path), O_RDONLY | O_DIRECTORY);
  try {
    // By way of the open folder, so that no link can be put in after the check.
    const through = process.platform === "linux" ? `/proc/self/fd/${folder}` : dirname(path);
    if (realpathSync.native(through) !== dirname(path)) throw refused(path, "lies behind a link");
    const flags = O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    const file = openSync(join(through, basename(path)), flags, 0o600);
    const stats = fstatSync(file);
    if (stats.isFile() && stats.nlink === 1) return file;
    closeSync(file);
    throw refused(path, "is no plain file, or has a second name");
  } finally {
    closeSync(folder);
  }
}

/** Appends what a terminal shows, redacted, to a file that its agent chose. */
export class OutputLog {
  readonly #file: WriteStream;
  readonly #decoder = new StringDecoder("utf8");
  readonly #masker: ReturnType<Redactor["stream"]>;
  #roomBytes: number;

  constructor(path: string, { redactor, policy, logger }: Client) {
    try {
      this.#file = createWriteStream(path, { fd: openPlainFile(path) });
    } catch (error) {
      const code = systemCodeOf(error);
      if (error instanceof GateError) throw error;
      throw refused(path, code === "ELOOP" ? "is a link" : `cannot be opened (${code})`);
    }
    this.#file.on("error", (error) => logger.error({ err: error }, "a log_file could not be written"));
    this.#masker = redactor.stream();
    this.#roomBytes = policy.settings.audit.recording_max_bytes;
  }

  write(bytes: Uint8Array): void {
    if (!this.#file.writable) return;
    this.#roomBytes -= bytes.length;
    if (this.#roomBytes < 0) this.#stop("it reached its size limit");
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
