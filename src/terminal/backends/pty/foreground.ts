import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { tryOrUndefined } from "../../../common/errors.js";
import { processArgv, processesOfSession, processStatus, readProcFile } from "../../../common/process/procfs.js";
import type { Foreground } from "../../channel.js";

type Call = "read" | "select" | "poll" | "epoll";

const CALLS_BY_ARCH: Readonly<Record<string, Readonly<Record<Call, readonly number[]>>>> = {
  x64: { read: [0, 19, 275], select: [23, 270], poll: [7, 271], epoll: [232, 281, 441] },
  arm64: { read: [63, 65, 76], select: [72], poll: [73], epoll: [22, 441] },
};
const CALLS = CALLS_BY_ARCH[process.arch];

// These keep a poll cheap. A program with more threads or descriptors is a server, and the terminal's have low numbers.
const MAX_THREADS = 64;
const MAX_DESCRIPTORS = 256;
const READABLE = 1;

/** The descriptors that a blocked system call waits to read. */
function awaitedDescriptors(task: string, call: string): number[] {
  const [number = "", first = "0", second = "0"] = call.split(" ");
  const is = (kind: Call): boolean => CALLS?.[kind].includes(Number(number)) ?? false;
  const descriptors: number[] = [];
  if (is("read")) descriptors.push(Number(first));
  if (is("select") && BigInt(second) !== 0n) {
    const count = Math.min(Number(first), MAX_DESCRIPTORS);
    const set = readProcFile(`${task}/mem`, BigInt(second), Math.ceil(count / 8));
    for (let bit = 0; bit < count; bit++) if ((set[bit >> 3] ?? 0) & (1 << (bit & 7))) descriptors.push(bit);
  }
  if (is("poll") && BigInt(first) !== 0n) {
    const list = readProcFile(`${task}/mem`, BigInt(first), Math.min(Number(second), MAX_DESCRIPTORS) * 8);
    for (let at = 0; at + 8 <= list.length; at += 8) {
      if (list.readInt16LE(at + 4) & READABLE) descriptors.push(list.readInt32LE(at));
    }
  }
  if (is("epoll")) {
    const watched = readFileSync(`${task}/fdinfo/${Number(first)}`, "latin1");
    for (const [, descriptor, events = ""] of watched.matchAll(/^tfd:\s*(\d+)\s+events:\s*(\w+)/gm)) {
      if (Number.parseInt(events, 16) & READABLE) descriptors.push(Number(descriptor));
    }
  }
  return descriptors.filter((descriptor) => descriptor < MAX_DESCRIPTORS);
}

function activityOf(task: string, device: string): Foreground["activity"] | "idle" {
  try {
    const call = readProcFile(`${task}/syscall`).toString("latin1");
    if (call.startsWith("running")) return "busy";
    const isTerminal = (descriptor: number): boolean =>
      [device, "/dev/tty", "/dev/console"].includes(
        tryOrUndefined(() => readlinkSync(`${task}/fd/${descriptor}`)) ?? "",
      );
    return awaitedDescriptors(task, call).some(isTerminal) ? "reading" : "idle";
  } catch {
    return "unseen";
  }
}

const wakeupsOf = (task: string): string =>
  `${task}:${tryOrUndefined(() => /^voluntary_ctxt_switches:\s*(\d+)/m.exec(readProcFile(`${task}/status`).toString("latin1"))?.[1])}`;

/** Asks the kernel what each thread of the foreground group is blocked on. `root` is the terminal's first process. */
export function foregroundOf(root: number, device: string): Foreground {
  const rootStatus = processStatus(root);
  const leader = rootStatus?.session ?? root;
  // A session leader other than the root only waits for it.
  const members = processesOfSession(leader).filter(({ pid }) => pid !== leader || pid === root);
  const foreground = members.filter(({ group }) => group === rootStatus?.foregroundGroup);
  const seen = new Set<string>(CALLS && rootStatus ? [] : ["unseen"]);
  const readers = new Set<number>();
  let wakeups = "";
  for (const { pid, state } of foreground) {
    if (state === "R" || state === "D") seen.add("busy");
    for (const thread of tryOrUndefined(() => readdirSync(`/proc/${pid}/task`))?.slice(0, MAX_THREADS) ?? []) {
      const task = `/proc/${pid}/task/${thread}`;
      const activity = activityOf(task, device);
      seen.add(activity);
      if (activity !== "reading") continue;
      readers.add(pid);
      wakeups += wakeupsOf(task);
    }
  }
  const isInForeground = foreground.some(({ pid }) => pid === root);
  return {
    activity: (["busy", "reading", "unseen"] as const).find((activity) => seen.has(activity)) ?? "busy",
    programs: foreground.map(({ pid }) => processArgv(pid)),
    pids: foreground.map(({ pid }) => pid),
    images: foreground.map(({ layout }) => layout),
    background: members
      .filter((member) => !foreground.includes(member))
      .map(({ pid, layout }) => ({ argv: processArgv(pid), image: layout })),
    wakeups,
    root: readers.has(root) && foreground.length === 1 ? "reading" : isInForeground ? "foreground" : "background",
  };
}
