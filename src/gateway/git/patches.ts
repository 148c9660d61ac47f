import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import { tryOrUndefined } from "../../common/errors.js";
import { readRegularFile } from "../../common/fs/regular-files.js";
import { childStdio } from "../../common/process/children.js";
import { SUPERVISOR } from "../../sandbox/supervisor/binary.js";
import type { PathZones } from "../../sandbox/zones.js";

const MAX_PATCH_BYTES = 16 * 1024 * 1024;
const HEADER = /^(?:(?:---|\+\+\+|(?:rename|copy) (?:from|to)) ([^\t\r\n]+)|diff --git .* ("?b\/[^\r\n]+))/gm;

async function copyOfPipe(path: string): Promise<string | undefined> {
  const pipe = tryOrUndefined(() => openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
  if (pipe === undefined) return undefined;
  const child = spawn(SUPERVISOR, ["copy-pipe"], { env: {}, stdio: childStdio(pipe, "pipe", "ignore") });
  closeSync(pipe);
  const [content, [code]] = await Promise.all([child.stdout ? text(child.stdout) : "", once(child, "close")]);
  return code === 0 ? content : undefined;
}

/** What the held process `pid` will read at an absolute path. Undefined if that cannot be known beforehand. */
export async function readPatch(path: string, pid: number, zones: PathZones): Promise<string | undefined> {
  const descriptor = /^\/(?:dev|proc\/self)\/fd\/(\d+)$/.exec(path.replace(/^\/dev\/stdin$/, "/dev/fd/0"))?.[1];
  const file = descriptor ? `/proc/${pid}/fd/${descriptor}` : zones.hostPath(path);
  const stats = tryOrUndefined(() => statSync(file));
  if (!stats || zones.accessAt(path) === "hidden") return "";
  return stats.isFIFO() && descriptor ? copyOfPipe(file) : tryOrUndefined(() => readRegularFile(file, MAX_PATCH_BYTES));
}

/** Git writes a name with unusual characters as a C string. */
function unquoted(name: string): string {
  if (!name.startsWith('"')) return name;
  const bytes = name
    .slice(1, -1)
    .replace(/\\(?:([0-7]{3})|(.))/g, (_, code, other) =>
      code ? String.fromCharCode(Number.parseInt(code, 8)) : other,
    );
  return Buffer.from(bytes, "latin1").toString();
}

/** Each name in a patch's headers, both in full and without its first `strip` components. */
export function namesInPatch(patch: string, strip: number): string[] {
  const names = Array.from(patch.matchAll(HEADER), ([, name, other]) => unquoted(name ?? other ?? ""));
  return [...new Set(names)].flatMap((name) => [name, name.split("/").slice(strip).join("/")]);
}
