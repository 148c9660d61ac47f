import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { auditCommand } from "../../../src/cli/audit/audit-command.js";
import { PACKAGE_ROOT } from "../../../src/common/package-info.js";
import {
  answer,
  BUSY_DAY,
  commands,
  outcome,
  program,
  request,
  rule,
  START_MS,
  syntheticLog,
} from "../../support/audit/synthetic-logs.js";
import { onCleanup } from "../../support/cleanup.js";

async function audit(...args) {
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  try {
    await auditCommand().parseAsync(args, { from: "user" });
    return write.mock.calls.map(([text]) => text).join("");
  } finally {
    vi.restoreAllMocks();
  }
}
const objectsIn = (text) => text.split("\n").slice(0, -1).map(JSON.parse);
const seqsOf = (records) => records.map((record) => record.seq);
const commandsIn = (text) => [...text.matchAll(/^2026.*\$ (.*)$/gm)].map((match) => match[1]);

test("one command's request, approval, programs and outcome are shown together", async () => {
  const { folder } = syntheticLog(BUSY_DAY, { perFile: 4 });
  expect(await audit("log", folder)).toMatchInlineSnapshot(`
    "2026-01-31T09:30:00Z  daemon    started  version 0.1.0  pid 40
    2026-01-31T09:30:01Z  ask       agent  t1  terminal_run  [git.force-push]  approval a1  $ git push --force
               09:30:04Z    approved  by operator  via cli  for once
               09:30:06Z    allow     by operator
               09:30:10Z    done      exit 0  12 ms
                            1 program started without a question
    2026-01-31T09:30:02Z  allow     builder  t2  terminal_run  $ make
               09:30:05Z    ask       exec  [files.delete]  approval a2  $ rm -r src
               09:30:08Z    denied    approval a2  by operator  via cli  note "Not that."
               09:30:09Z    deny      exec  [files.delete]  approval a2  $ rm -r src
               09:30:14Z    done      exit 2  12 ms
                            1 program started without a question
    2026-01-31T09:30:11Z  deny      agent  t1  terminal_run  [disks.format]  $ mkfs /dev/sda
    2026-01-31T09:30:12Z  ask       agent  t1  terminal_run  [git.reset]  approval a3  $ git reset --hard
               09:30:13Z    denied    by operator  via cli
    "
  `);
  expect(await audit("log", folder, "--programs", "--rule", "git.force-push")).toMatchInlineSnapshot(`
    "2026-01-31T09:30:01Z  ask       agent  t1  terminal_run  [git.force-push]  approval a1  $ git push --force
               09:30:04Z    approved  by operator  via cli  for once
               09:30:06Z    allow     by operator
               09:30:07Z    allow     exec  $ git push --force
               09:30:10Z    done      exit 0  12 ms
    "
  `);
});

test.each([[[]], [["--programs"]], [["--text", "main.c"]], [["--decision", "deny"]]])(
  "with %j, reading from the end shows what reading from the start does",
  async (flags) => {
    const { folder } = syntheticLog(BUSY_DAY, { perFile: 4 });
    const entries = (await audit("log", folder, ...flags)).split(/^(?=2026)/m);
    const records = JSON.parse(await audit("log", folder, "--json", ...flags));
    for (const count of [1, 2, 99]) {
      const last = [...flags, "-n", String(count)];
      expect(await audit("log", folder, ...last)).toBe(entries.slice(-count).join(""));
      expect(JSON.parse(await audit("log", folder, "--json", ...last))).toEqual(records.slice(-count));
    }
  },
);

const [PUSH, MAKE, MKFS, RESET] = ["git push --force", "make", "mkfs /dev/sda", "git reset --hard"];
test.each([
  ["--principal builder", [MAKE], [3, 4, 6, 9, 10, 15]],
  ["--terminal t1", [PUSH, MKFS, RESET], [2, 5, 7, 8, 11, 12, 13, 14]],
  ["--rule files.delete", [MAKE], [6, 9, 10]],
  ["--decision ask", [PUSH, MAKE, RESET], [2, 6, 13]],
  ["--decision deny --terminal t1", [MKFS, RESET], [12, 14]],
  ["--since 2026-01-31T09:30:12", [MAKE, RESET], [13, 14, 15]],
  ["--since 2026-01-31T10:30:01+01:00 --until 2026-01-31t09:30:02z", [PUSH], [2]],
  ["--since 2026-01-31 --until 2026-01-31 --text MKFS", [MKFS], [12]],
  ["--since 1h", [MAKE], [15]],
  ["--since 0.5d --until 60min --rule disks", [MKFS], [12]],
  ["--until 2026-01-30", [], []],
])("%s picks the same in log, --json and export", async (line, shown, seqs) => {
  vi.useFakeTimers({ toFake: ["Date"], now: START_MS + 14_000 + 3_600_000 });
  onCleanup(() => void vi.useRealTimers());
  const flags = [syntheticLog(BUSY_DAY, { perFile: 4 }).folder, ...line.split(" ")];
  expect(commandsIn(await audit("log", ...flags))).toEqual(shown);
  expect(seqsOf(JSON.parse(await audit("log", "--json", ...flags)))).toEqual(seqs);
  expect(seqsOf(JSON.parse(await audit("log", "--json", "-n", "1", ...flags)))).toEqual(seqs.slice(-1));
  expect(seqsOf(objectsIn(await audit("export", "--format", "jsonl", ...flags)))).toEqual(seqs);
  const events = objectsIn(await audit("export", "--format", "ocsf", ...flags));
  expect(events.map((event) => event.metadata.sequence)).toEqual(seqs);
});

test("remote hosts, a human's typing, a secret and a handover read the same from either end", async () => {
  const own = { terminal: "t1", principal: "agent" };
  const human = { ...own, by: "operator", via: "cli" };
  const { folder } = syntheticLog([
    { type: "terminal", state: "opened", ...own, remote: { kind: "serial", device: "/dev/ttyS0" } },
    request("c1", "uptime", { remote: { kind: "ssh", host: "db", user: "ops", port: 2222 } }),
    request("c2", undefined, { tool: "terminal_secret", decision: "ask", approval_id: "a1" }),
    answer("a1", "approved"),
    { type: "secret", approval_id: "a1", ...human, verified: false, programs: [] },
    { type: "input", call: "c3", ...human, input: "ke\r", submitted: "make" },
    { type: "holding", state: "taken_over", ...own, principal: "next", by: "agent" },
    program("c3", ["make"]),
  ]);
  const text = await audit("log", folder);
  expect(text).toMatchInlineSnapshot(`
    "2026-01-31T09:30:00Z  opened    agent  t1  on /dev/ttyS0
    2026-01-31T09:30:01Z  allow     agent  t1  on ops@db:2222  terminal_run  $ uptime
    2026-01-31T09:30:02Z  ask       agent  t1  terminal_secret  approval a1
               09:30:03Z    approved  by operator  via cli
               09:30:04Z    secret    by operator  via cli  at an unverified prompt
    2026-01-31T09:30:05Z  human     agent  t1  by operator  via cli  typed "ke<CR>"  submitting "make"
                            1 program started without a question
    2026-01-31T09:30:06Z  taken_over  next  t1  from agent
    "
  `);
  expect(await audit("log", folder, "-n", "5")).toBe(text);
  expect(commandsIn(await audit("log", folder, "-n", "3"))).toEqual([]);
});

test("a range of time in the middle of a long log is complete", async () => {
  const { folder } = syntheticLog(commands(3000), { stepMs: 30_000, perFile: 2500 });
  const text = await audit("log", folder, "--since", "2026-02-01 06:00", "--until", "2026-02-01 07:00");
  expect(commandsIn(text)).toEqual(Array.from({ length: 60 }, (_, index) => `echo ${1230 + index}`));
});

test("an outcome that comes too late to be grouped with its request names it, under a filter too", async () => {
  const filler = Array.from({ length: 10 }, (_, index) => request(`f${index}`, "x".repeat(1_000_000)));
  const { folder } = syntheticLog([request("c1", "sleep 999"), ...filler, outcome("c1")]);
  expect(await audit("log", folder, "--text", "sleep")).toMatchInlineSnapshot(`
    "2026-01-31T09:30:00Z  allow     agent  t1  terminal_run  $ sleep 999
    2026-01-31T09:30:11Z  done      agent  t1  exit 0  12 ms  part of "sleep 999"
    "
  `);
});

test("no text of any record can control a terminal or begin a line", async () => {
  const evil = "\x1b[2J\n2026\r\x9b\u202e";
  const own = { principal: evil, terminal: evil };
  const { folder } = syntheticLog([
    request("c1", evil, { ...own, decision: "ask", rules: [rule(evil)], approval_id: evil, tool: evil }),
    answer(evil, "denied", { by: evil, note: evil }),
    program("c1", [evil], own),
    outcome("c1", { status: evil, message: evil }),
    { type: evil, [evil]: evil, inner: { evil } },
  ]);
  const outputs = [
    ["log", "--programs"],
    ["export", "--format", "ocsf"],
  ];
  for (const [command, ...flags] of outputs) {
    const lines = (await audit(command, folder, ...flags)).trimEnd().split("\n");
    expect([lines.length, lines.filter((line) => /[\p{Cc}\p{Cf}]/u.test(line))]).toEqual([5, []]);
  }
});

test("a record of an unknown type is described by its members", async () => {
  const { folder } = syntheticLog([{ type: "novel", principal: "agent", state: "begun", hosts: ["a", "b"], count: 2 }]);
  expect(await audit("log", folder)).toBe(
    '2026-01-31T09:30:00Z  novel     agent  state "begun"  hosts ["a","b"]  count 2\n',
  );
});

test("a full export is the log, byte for byte", async () => {
  const sample = join(PACKAGE_ROOT, "audit/sample.jsonl");
  expect(await audit("export", sample)).toBe(readFileSync(sample, "utf8"));
});

test.each([
  ["log --since yesterday", '--since cannot be "yesterday"'],
  ["log --since 5", '--since cannot be "5"'],
  ["log --since 1M", '--since cannot be "1M"'],
  ["log --until 2026-02-30", '--until cannot be "2026-02-30"'],
  ["log --until 2026-01-31T25:00", "--until cannot be"],
  ["export --since 1h --until 2h", "--since is not before --until"],
  ["export no-such-log", "No audit log can be read"],
  ["log docs", "contains no .jsonl file"],
])("%s is refused", async (line, message) => {
  await expect(audit(...line.split(" "))).rejects.toThrow(message);
});
