// The resources that a daemon uses or has left behind. It is read from /proc, so this needs Linux.
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { basename, join } from "node:path";

const MEGABYTE = 1024 * 1024;

/** A process or file may vanish while it is read, or belong to another user. */
function orElse(read, fallback) {
  try {
    return read();
  } catch {
    return fallback;
  }
}

function processAt(pid) {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const [, parent] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const name = stat.slice(stat.indexOf("(") + 1, stat.lastIndexOf(")"));
  return { pid, parent, name, cwd: orElse(() => readlinkSync(`/proc/${pid}/cwd`), "") };
}

/** Those that work in the throwaway home, as the daemon, relays, tmux and an orphan would, and all below them. */
export function processesOf({ home, daemon }) {
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  const all = pids.flatMap((pid) => orElse(() => [processAt(pid)], []));
  const ours = new Set(all.filter(({ pid, cwd }) => pid === `${daemon.pid}` || cwd.startsWith(`${home}/`)));
  for (const { pid } of ours) for (const other of all) if (other.parent === pid) ours.add(other);
  return [...ours].map(({ name }) => name);
}

/** Each agent leaves this file in its /tmp, which tells our scratch folders from those of other daemons. */
export const scratchMarkOf = ({ home }) => `${basename(home)}.mark`;

export const scratchFoldersOf = (site) =>
  readdirSync("/var/tmp")
    .map((name) => join("/var/tmp", name))
    .filter((folder) => folder.includes("ptygate-scratch-") && existsSync(join(folder, "tmp", scratchMarkOf(site))));

export const runFilesOf = ({ gate }) => orElse(() => readdirSync(join(gate, "run"), { recursive: true }), ["?"]);

/** Lists, so that the extra entries can be named. */
export function resourcesOf(site) {
  const proc = `/proc/${site.daemon.pid}`;
  const targetOf = (fd) => orElse(() => [readlinkSync(`${proc}/fd/${fd}`).replace(/:\[\d+\]$/, "")], []);
  return {
    processes: processesOf(site),
    // The TCP connections that a client keeps for its next request close after some seconds.
    descriptors: readdirSync(`${proc}/fd`).flatMap(targetOf),
    threads: readdirSync(`${proc}/task`).map(() => "thread"),
    "run files": runFilesOf(site),
  };
}

/** In megabytes. `kept` is the heap and its buffers, less compiled code, which grows for as long as more of it gets hot. */
export async function memoryOf({ daemon }, snapshot) {
  daemon.send({ snapshot });
  const [{ rss, heapUsed, external, code }] = await once(daemon, "message");
  return { kept: (heapUsed + external - code) / MEGABYTE, resident: rss / MEGABYTE };
}

/** The members of `now` that have no counterpart in `before`. */
export function surplus(now, before) {
  const unmatched = [...before];
  return now.filter((one) => !unmatched.includes(one) || !unmatched.splice(unmatched.indexOf(one), 1));
}
