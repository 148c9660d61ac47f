import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../scratch.js";
import { decision } from "./audit-logs.js";

export const START_MS = Date.parse("2026-01-31T09:30:00Z");

const own = { principal: "agent", terminal: "t1" };
export const rule = (id, decision = "ask") => ({ id, decision, source: "medium" });
export const request = (call, command, more = {}) => decision(command, { call, ...more });
export const outcome = (call, more = {}) => ({
  type: "outcome",
  call,
  ...own,
  status: "done",
  exit_code: 0,
  duration_ms: 12,
  ...more,
});
export const program = (call, argv, more = {}) => ({
  type: "exec",
  call,
  ...own,
  pid: 41,
  parent: 40,
  file: `/usr/bin/${argv[0]}`,
  argv,
  decision: "allow",
  rules: [],
  policy: "5d41402abc4b2a76",
  enforcement: ["text", "exec"],
  ...more,
});
export const access = (type, call, argv, more) => program(call, argv, { type, parent: undefined, ...more });
export const answer = (approval_id, state, more = {}) => ({
  type: "approval",
  approval_id,
  principal: "agent",
  state,
  by: "operator",
  via: "cli",
  ...more,
});

/** Two agents at once: an approved push, a denied line, a refused one, and a build in which a program was held. */
const push = { rules: [rule("git.force-push")], approval_id: "a1" };
const other = { principal: "builder", terminal: "t2" };
const held = { ...other, rules: [rule("files.delete")], approval_id: "a2" };
export const BUSY_DAY = [
  { type: "daemon", state: "started", version: "0.1.0", pid: 40 },
  request("c1", "git push --force", { ...push, decision: "ask" }),
  request("c2", "make", other),
  program("c2", ["cc", "-c", "main.c"], other),
  answer("a1", "approved", { scope: "once" }),
  program("c2", ["rm", "-r", "src"], { ...held, decision: "ask" }),
  request("c3", "git push --force", { ...push, approved_by: "operator", approved_via: "cli" }),
  program("c3", ["git", "push", "--force"]),
  answer("a2", "denied", { principal: "builder", note: "Not that." }),
  program("c2", ["rm", "-r", "src"], { ...held, decision: "deny" }),
  outcome("c3"),
  request("c4", "mkfs /dev/sda", { decision: "deny", rules: [rule("disks.format", "deny")] }),
  request("c5", "git reset --hard", { decision: "ask", rules: [rule("git.reset")], approval_id: "a3" }),
  answer("a3", "denied"),
  outcome("c2", { ...other, exit_code: 2 }),
];

/** For readers, which check no seal. Records are `stepMs` apart, unless one gives its own `time`. */
export function syntheticLog(events, { stepMs = 1000, perFile = Number.POSITIVE_INFINITY } = {}) {
  const home = scratchFolder();
  const folder = join(home, "audit");
  mkdirSync(folder);
  const lines = events.map((event, index) => {
    const time = new Date(START_MS + index * stepMs).toISOString();
    return `${JSON.stringify({ v: 1, seq: index + 1, time, prev: "0".repeat(64), ...event, mac: "bWFj" })}\n`;
  });
  const files = [];
  for (let first = 0; first < lines.length; first += perFile) {
    files.push(join(folder, `${String(first + 1).padStart(12, "0")}.jsonl`));
    writeFileSync(files.at(-1), lines.slice(first, first + perFile).join(""));
  }
  return { home, folder, files };
}

export const commands = (count) =>
  Array.from({ length: count }, (_, index) => [request(`c${index}`, `echo ${index}`), outcome(`c${index}`)]).flat();
