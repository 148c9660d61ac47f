import { createHmac, createPublicKey, hash, hkdfSync, verify } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv/dist/2020.js";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { auditEvent } from "../../src/audit/events.js";
import { auditRecord } from "../../src/audit/record-schema.js";
import { verifyTarget } from "../../src/audit/verify/verify-target.js";
import { PACKAGE_ROOT } from "../../src/common/package-info.js";
import {
  auditHome,
  decision,
  describeRecord,
  linesOf,
  recordsOf,
  SAMPLE_KEY,
  SAMPLE_KEY_DER,
  verifyElsewhere,
} from "../support/audit/audit-logs.js";
import { writeFiles } from "../support/scratch.js";

const published = (name) => join(PACKAGE_ROOT, "audit", name);
// As input, so that a record with a member that a later version added is still valid.
const schema = z.toJSONSchema(auditRecord, { io: "input" });

const principal = "agent";
const push = { call: "c2", rules: [{ id: "git.force-push", decision: "ask", source: "medium" }], approval_id: "a1" };
const approved = { ...push, call: "c3", grant: "g1", approved_by: "operator", approved_via: "cli" };
const answer = { by: "operator", via: "cli", scope: "always", grant: "g1", justification: "I rebased the branch." };
const policy = { workspace: "/srv/app", level: "medium", policy: "5d41402abc4b2a76", files: [] };
const outcome = (call, duration_ms) => ({
  type: "outcome",
  call,
  principal,
  terminal: "t1",
  status: "done",
  exit_code: 0,
  duration_ms,
});
const started = {
  pid: 4118,
  parent: 4112,
  cwd: "/srv/app",
  file: "/usr/bin/git",
  argv: ["git", "status"],
  enforcement: ["text", "exec", "sandbox"],
};
const fetching = {
  call: "c7",
  principal,
  terminal: "t2",
  pid: 4130,
  file: "/usr/bin/ssh",
  argv: ["ssh", "git@github.com"],
  decision: "allow",
  rules: [],
  policy: policy.policy,
  enforcement: ["text", "exec", "sandbox", "network"],
};
const byHuman = { terminal: "t1", principal, by: "operator", via: "console" };
const SAMPLE = [
  { type: "daemon", state: "started", version: "0.1.0", pid: 4100 },
  { type: "policy", state: "loaded", principal, ...policy },
  { type: "terminal", state: "opened", terminal: "t1", principal, pid: 4112 },
  decision("git status"),
  {
    type: "exec",
    call: "c1",
    principal,
    terminal: "t1",
    ...started,
    decision: "allow",
    rules: [],
    policy: policy.policy,
  },
  outcome("c1", 12),
  decision("git push --force", { ...push, decision: "ask" }),
  { type: "approval", approval_id: "a1", principal, state: "approved", ...answer },
  decision("git push --force", approved),
  outcome("c3", 380),
  { type: "refusal", principal, tool: "terminal_run", code: "rate_limited", message: "Too many calls." },
  { type: "grant", state: "revoked", grant: "g1", principal, by: "operator" },
  { type: "holding", state: "keyboard_taken", ...byHuman },
  { type: "input", call: "c4", ...byHuman, input: "sudo -v\r", submitted: "sudo -v" },
  { type: "secret", approval_id: "a2", ...byHuman, verified: true, programs: ["/usr/bin/sudo"] },
  { type: "terminal", state: "ended", terminal: "t1", principal, exit_code: 0 },
  { type: "access", state: "token_revoked", subject: "token/ci", by: "operator", via: "cli" },
  { type: "upstream", state: "withheld", upstream: "github", principal, tools: ["delete_file"] },
  { type: "loss", records: 2, since: "2026-01-31T09:30:04.900Z" },
  { type: "internal", purpose: "restore_hooks", terminal: "t2", principal, line: ". /run/ptygate/t2/hooks" },
  {
    type: "change",
    change: "chg-1",
    call: "c5",
    principal,
    terminal: "t1",
    workspace: "/srv/app",
    command: "sh tidy.sh",
    files: [
      { path: "dump.sql", change: "deleted", unsaved: "too_large" },
      { path: "notes.md", change: "modified" },
    ],
  },
  {
    type: "undo",
    call: "c6",
    change: "chg-2",
    by: "operator",
    via: "cli",
    principal,
    workspace: "/srv/app",
    undoes: ["chg-1"],
    planned: 1,
    left: 1,
  },
  { type: "connection", ...fetching, host: "github.com", port: 22 },
  { type: "credential", ...fetching, use: "ssh", host: "github.com", port: 22, grant: "g2", repeats: 2 },
  { type: "daemon", state: "stopped", version: "0.1.0", pid: 4100 },
];

function writeSample() {
  const home = auditHome();
  writeFiles(home.locations.keys, { "audit.key": SAMPLE_KEY });
  const log = home.start();
  for (const event of SAMPLE) {
    log.append(event);
    vi.advanceTimersByTime(400);
  }
  log.close();
  return { file: home.files()[0], keyFile: join(home.locations.keys, "audit.pub") };
}

test("the published schema is current", async () => {
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot(published("record.schema.json"));
});

test("the published sample is what the log writes", async () => {
  const { file, keyFile } = writeSample();
  await expect(readFileSync(file, "utf8")).toMatchFileSnapshot(published("sample.jsonl"));
  await expect(readFileSync(keyFile, "utf8")).toMatchFileSnapshot(published("sample.pub"));
});

test("the published sample verifies with its public key alone", async () => {
  const target = { path: published("sample.jsonl"), keyFile: published("sample.pub") };
  expect(await verifyTarget(auditHome().locations, target)).toMatchObject({ ok: true, first_seq: 1, unsigned: 0 });
});

test("real records meet the schema, and incomplete ones do not", () => {
  const isValid = new Ajv().compile(schema);
  const records = recordsOf(writeSample().file);
  expect(records.filter((record) => !isValid(record))).toEqual([]);
  expect(records.filter(({ prev: _prev, ...rest }) => isValid(rest))).toEqual([]);
  expect(records.filter(({ mac: _mac, signature: _signature, ...rest }) => isValid(rest))).toEqual([]);
});

// A line would have the member twice, or be taken for a checkpoint, and an honest log would fail.
test("no event has a member that the chain uses", () => {
  const members = auditEvent.options.flatMap((event) => Object.keys(event.shape));
  expect(members.filter((name) => ["v", "seq", "time", "prev", "mac", "signature"].includes(name))).toEqual([]);
});

test("each event reads as one line", () => {
  const events = recordsOf(writeSample().file).filter((record) => record.type !== "checkpoint");
  expect(events.map(describeRecord).join("\n")).toMatchInlineSnapshot(`
    "2026-01-31T09:30:00Z  daemon    started  version 0.1.0  pid 4100
    2026-01-31T09:30:00Z  policy    agent  loaded  level medium  /srv/app
    2026-01-31T09:30:00Z  opened    agent  t1
    2026-01-31T09:30:01Z  allow     agent  t1  terminal_run  $ git status
    2026-01-31T09:30:01Z  allow     agent  t1  exec  $ git status
    2026-01-31T09:30:02Z  done      agent  t1  exit 0  12 ms
    2026-01-31T09:30:02Z  ask       agent  t1  terminal_run  [git.force-push]  approval a1  $ git push --force
    2026-01-31T09:30:02Z  approved  agent  approval a1  by operator  via cli  for always  the agent said "I rebased the branch."
    2026-01-31T09:30:03Z  allow     agent  t1  terminal_run  [git.force-push]  approval a1  grant g1  by operator  $ git push --force
    2026-01-31T09:30:03Z  done      agent  t1  exit 0  380 ms
    2026-01-31T09:30:04Z  refused   agent  terminal_run  rate_limited  message "Too many calls."
    2026-01-31T09:30:04Z  revoked   agent  grant g1  by operator
    2026-01-31T09:30:04Z  keyboard_taken  agent  t1  by operator  via console
    2026-01-31T09:30:05Z  human     agent  t1  by operator  via console  typed "sudo -v<CR>"
    2026-01-31T09:30:05Z  secret    agent  t1  by operator  via console  to "/usr/bin/sudo"
    2026-01-31T09:30:06Z  ended     agent  t1  exit 0
    2026-01-31T09:30:06Z  token_revoked  of "token/ci"  by operator  via cli
    2026-01-31T09:30:06Z  withheld  agent  upstream github  tools "delete_file"
    2026-01-31T09:30:07Z  LOST      records: 2  since 2026-01-31T09:30:04.900Z
    2026-01-31T09:30:07Z  ptygate   agent  t2  installs its hooks again  with ". /run/ptygate/t2/hooks"
    2026-01-31T09:30:08Z  changed   agent  t1  chg-1  deleted "dump.sql"  modified "notes.md"  1 NOT SAVED
    2026-01-31T09:30:08Z  undo      agent  by operator  via cli  chg-1  1 path  left 1  as chg-2
    2026-01-31T09:30:08Z  allow     agent  t2  connect "github.com:22"  $ ssh git@github.com
    2026-01-31T09:30:09Z  allow     agent  t2  ssh login  at "github.com:22"  grant g2  2 more times  $ ssh git@github.com
    2026-01-31T09:30:09Z  daemon    stopped  version 0.1.0  pid 4100"
  `);
});

test("the sample meets the format that its README describes, checked without the product's code", () => {
  const key = createPublicKey(readFileSync(published("sample.pub")));
  const keyId = hash("sha256", key.export({ type: "spki", format: "der" })).slice(0, 16);
  const macKey = Buffer.from(hkdfSync("sha256", SAMPLE_KEY_DER, "", "ptygate audit mac", 32));
  let prev = "0".repeat(64);
  for (const [index, line] of linesOf(published("sample.jsonl")).entries()) {
    const record = JSON.parse(line);
    const [, body, seal] = /^(.*),"(?:signature|mac)":"([^"]+)"\}$/.exec(line);
    expect(Object.entries(record).slice(0, 4)).toEqual(
      Object.entries({ v: 1, seq: index + 1, time: record.time, prev }),
    );
    if (record.type === "checkpoint") {
      expect([record.key, verify(null, Buffer.from(body), key, Buffer.from(seal, "base64"))]).toEqual([keyId, true]);
    } else expect(seal).toBe(createHmac("sha256", macKey).update(body).digest("base64"));
    prev = hash("sha256", line);
  }
});

const hostFiles = () =>
  readdirSync(published("sample-host/audit")).map((name) => published(`sample-host/audit/${name}`));

test("the sample host verifies with its first key, and the samples have every type of record", async () => {
  const recordings = published("sample-host/recordings");
  expect(await verifyElsewhere(published("sample-host/audit"), published("sample.pub"), { recordings })).toMatchObject({
    ok: true,
    keys: { length: 2 },
    start_retired: true,
    recordings: { checked: 1 },
  });
  const records = [published("sample.jsonl"), ...hostFiles()].flatMap(recordsOf);
  const isValid = new Ajv().compile(schema);
  expect(records.filter((record) => !isValid(record))).toEqual([]);
  const types = auditRecord.options.map(({ shape }) => shape.type.value);
  expect(new Set(records.map(({ type }) => type))).toEqual(new Set(types));
});

test("the sample host meets the README on keys, retention and recordings, checked without the product's code", () => {
  const keyOf = (encoded) => createPublicKey({ key: Buffer.from(encoded, "base64"), format: "der", type: "spki" });
  const signs = (key, text, value) => verify(null, Buffer.from(text), keyOf(key), Buffer.from(value, "base64"));
  const { first_key, handovers } = recordsOf(hostFiles().at(-1))[0];
  expect(keyOf(first_key).equals(createPublicKey(readFileSync(published("sample.pub"))))).toBe(true);
  const lines = hostFiles().flatMap(linesOf);
  const records = lines.map((line) => JSON.parse(line));

  let signer = first_key;
  for (const [index, record] of records.entries()) {
    const { seq, prev } = record;
    if (index > 0) expect([seq, prev]).toEqual([records[index - 1].seq + 1, hash("sha256", lines[index - 1])]);
    const handover = handovers.find((other) => other.seq === seq);
    if (handover)
      expect(signs(signer, `ptygate audit key ${seq} ${prev} ${handover.key}`, handover.voucher)).toBe(true);
    signer = handover?.key ?? signer;
    if (record.type !== "checkpoint") continue;
    expect(signs(signer, lines[index].replace(/,"signature":"[^"]+"\}$/, ""), record.signature)).toBe(true);
  }
  expect(signer).not.toBe(first_key);
  expect(records.map(({ log }) => log?.last_seq)).toContain(records[0].seq - 1);
  const seal = records.find(({ type }) => type === "recording");
  expect(hash("sha256", readFileSync(published(`sample-host/recordings/${seal.file}`)))).toBe(seal.sha256);
});
