// A large audit log with true hashes and seals, spread over time as the daemon would have written it.
import { appendFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { EMPTY_CHAIN, nextLineBody } from "../lib/audit/chain.js";
import { readOrCreatePrivateKey } from "../lib/audit/keys/key-pair.js";
import { saveCheckpoint } from "../lib/audit/keys/saved-checkpoint.js";
import { sha256 } from "../lib/common/digests.js";

const DAY_MS = 24 * 3600 * 1000;
const LINES_PER_WRITE = 2000;
const COMMANDS = ["git status --short", "npm test -- --run", "ls -la src", "grep -rn TODO src", "make -j4 all"];
const FORCE_PUSH = { id: "git.force-push", decision: "ask", source: "medium" };
const WIPE = { id: "files.delete-root", decision: "deny", source: "medium" };

/** One call: every 50th is held and approved, every 199th denied, and the others start up to eight programs. */
function eventsOfCall(number) {
  const call = `00000000-0000-4000-8000-${number.toString(16).padStart(12, "0")}`;
  const principal = `agent-${number % 7}`;
  const terminal = `term-${(Math.floor(number / 700) * 7 + (number % 7)).toString(16).padStart(8, "0")}`;
  const where = { call, principal, terminal, cwd: "/srv/app" };
  const allowed = {
    decision: "allow",
    rules: [],
    policy: "5d41402abc4b2a76",
    enforcement: ["text", "exec", "sandbox"],
  };
  const decision = { type: "decision", ...where, tool: "terminal_run", workspace: "/srv/app", level: "medium" };
  const outcome = { type: "outcome", call, principal, terminal, status: "done", exit_code: 0, duration_ms: 12.5 };
  if (number % 199 === 198) return [{ ...decision, command: "rm -rf /", ...allowed, decision: "deny", rules: [WIPE] }];
  if (number % 50 === 49) {
    const approval_id = `req-${number.toString(16).padStart(8, "0")}`;
    const push = { ...decision, command: "git push --force", ...allowed, rules: [FORCE_PUSH], approval_id };
    return [
      { ...push, call: call.replace("8000", "9000"), decision: "ask" },
      { type: "approval", approval_id, principal, state: "approved", by: "operator", via: "cli", scope: "once" },
      { ...push, approved_by: "operator", approved_via: "cli" },
      outcome,
    ];
  }
  const command = COMMANDS[number % COMMANDS.length];
  const argv = command.split(" ");
  const exec = { type: "exec", ...where, pid: 4118, parent: 4112, file: `/usr/bin/${argv[0]}`, argv, ...allowed };
  return [{ ...decision, command, ...allowed }, ...Array(number % 9).fill(exec), outcome];
}

/**
 * Writes `records` lines and a key into `locations`, evenly over the `spanMs` that end at `endMs`. A checkpoint follows
 * each call, as when calls are seconds apart, so about one line in seven is signed.
 */
export function writeSampleLog(locations, options = {}) {
  const { records = 1_000_000, spanMs = 30 * DAY_MS, endMs = Date.now(), rotateBytes = 64 * 1024 * 1024 } = options;
  const key = readOrCreatePrivateKey(locations.keys);
  mkdirSync(locations.audit, { recursive: true, mode: 0o700 });
  const files = [];
  const lines = [];
  let [head, last, bytes, fileBytes] = [EMPTY_CHAIN, "", 0, Number.POSITIVE_INFINITY];

  const flush = () => lines.length > 0 && appendFileSync(files.at(-1), lines.splice(0).join(""), { mode: 0o600 });
  function add(fields) {
    const body = nextLineBody(head, fields, new Date(endMs - spanMs * (1 - (head.seq + 1) / records)));
    last = fields.type === "checkpoint" ? key.withSignature(body) : key.withMac(body);
    head = { seq: head.seq + 1, hash: sha256(last) };
    bytes += last.length + 1;
    fileBytes += last.length + 1;
    if (lines.push(`${last}\n`) >= LINES_PER_WRITE) flush();
  }
  const checkpoint = (reason) => add({ type: "checkpoint", reason, key: key.publicKey.id });

  for (let number = 0; head.seq < records; number++) {
    if (fileBytes >= rotateBytes) {
      flush();
      files.push(join(locations.audit, `${String(head.seq + 1).padStart(12, "0")}.jsonl`));
      fileBytes = 0;
      checkpoint("start");
    }
    for (const event of eventsOfCall(number)) if (head.seq < records - 1) add(event);
    if (head.seq < records) checkpoint("interval");
  }
  flush();
  saveCheckpoint(locations.keys, last);
  return { files, bytes, records: head.seq };
}
