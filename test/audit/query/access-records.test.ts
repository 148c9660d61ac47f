import { expect, test } from "vitest";
import { describeEntry } from "../../../src/audit/query/describe-record.js";
import { queryLog } from "../../../src/audit/query/query-log.js";
import { countAsks } from "../../../src/console/history/ask-counts.js";
import { toHistoryEntry } from "../../../src/console/history/entries.js";
import { access, answer, outcome, request, rule, syntheticLog } from "../../support/audit/synthetic-logs.js";

const held = { host: "db.test", port: 5432, rules: [rule("network.unlisted")], approval_id: "a1" };
const signing = { use: "sign", credential: "SHA256:abc", rules: [rule("credential.sign")], approval_id: "a2" };
const EVENTS = [
  request("c1", "make migrate"),
  request("c2", "git commit -S"),
  access("connection", "c1", ["psql"], { ...held, decision: "ask" }),
  access("credential", "c2", ["ssh-keygen", "-Y", "sign"], { ...signing, decision: "ask" }),
  answer("a1", "approved", { scope: "project", grant: "g1" }),
  answer("a2", "denied"),
  access("connection", "c1", ["psql"], held),
  access("connection", "c1", ["psql"], { ...held, approval_id: undefined, grant: "g1", repeats: 40 }),
  access("connection", "c1", [], { host: "::1", port: 80, decision: "deny", message: 'It said "no".' }),
  outcome("c1"),
];
const entriesOf = async (query) => (await queryLog(syntheticLog(EVENTS).folder, query)).entries;

test("connections and credential uses are listed under their command", async () => {
  const entries = await entriesOf({});
  expect(entries.toReversed().flatMap(describeEntry).join("\n")).toMatchInlineSnapshot(`
    "2026-01-31T09:30:00Z  allow     agent  t1  terminal_run  $ make migrate
               09:30:02Z    ask       connect "db.test:5432"  [network.unlisted]  approval a1  $ psql
               09:30:04Z    approved  approval a1  by operator  via cli  for project
               09:30:06Z    allow     connect "db.test:5432"  [network.unlisted]  approval a1  $ psql
               09:30:07Z    allow     connect "db.test:5432"  [network.unlisted]  grant g1  40 more times  $ psql
               09:30:08Z    deny      connect "[::1]:80"  message "It said \\"no\\"."
               09:30:09Z    done      exit 0  12 ms
    2026-01-31T09:30:01Z  allow     agent  t1  terminal_run  $ git commit -S
               09:30:03Z    ask       signing key "SHA256:abc"  [credential.sign]  approval a2  $ ssh-keygen -Y sign
               09:30:05Z    denied    approval a2  by operator  via cli"
  `);
  expect(entries.map(toHistoryEntry)).toMatchObject([
    { subject: "git commit -S", rules: ["credential.sign"], answer: { state: "denied" } },
    { subject: "make migrate", rules: ["network.unlisted"], answer: { state: "approved" } },
  ]);
});

test.each([
  [{ text: "DB.test" }, ["make migrate"]],
  [{ text: "db.test:5432" }, ["make migrate"]],
  [{ text: "[::1]:80" }, ["make migrate"]],
  [{ text: "db.test:80" }, []],
  [{ text: "SHA256:abc" }, ["git commit -S"]],
  [{ rule: "network" }, ["make migrate"]],
  [{ rule: "credential", decision: "deny" }, ["git commit -S"]],
])("%j finds %j", async (query, subjects) => {
  expect((await entriesOf(query)).map(({ subject }) => subject)).toEqual(subjects);
});

test("their questions are counted by rule", async () => {
  const { folder } = syntheticLog(EVENTS.map((event) => ({ ...event, time: new Date().toISOString() })));
  expect((await countAsks(folder, () => true, new AbortController().signal)).rules).toEqual([
    { rule: "credential.sign", asked: 1, approved: 0, denied: 1 },
    { rule: "network.unlisted", asked: 1, approved: 1, denied: 0 },
  ]);
});
