import { expect, test } from "vitest";
import { z } from "zod";
import { ocsfEventOf } from "../../../src/audit/export/ocsf.js";
import { auditRecord } from "../../../src/audit/record-schema.js";
import { describeRecord } from "../../support/audit/audit-logs.js";
import { access, answer, outcome, program, request, rule } from "../../support/audit/synthetic-logs.js";
import { ocsfErrors } from "./ocsf-schema.js";

const LINK = { v: 1, seq: 7, time: "2026-01-31T09:30:00.000Z", prev: "0".repeat(64) };
const exported = (event) => JSON.parse(JSON.stringify(ocsfEventOf({ ...event, ...LINK }, "build-7")));

function exampleOf(schema, isFull) {
  if (schema.const !== undefined || schema.enum) return schema.const ?? schema.enum[0];
  if (schema.anyOf) return exampleOf(schema.anyOf[0], isFull);
  if (schema.type === "array") return isFull ? [exampleOf(schema.items, isFull)] : [];
  if (schema.type !== "object") return { integer: 3, number: 2.5, boolean: true }[schema.type] ?? "a".repeat(64);
  const members = Object.entries(schema.properties ?? {}).filter(([name]) => isFull || schema.required?.includes(name));
  return Object.fromEntries(members.map(([name, member]) => [name, exampleOf(member, isFull)]));
}

/** From the record's own schema, so that a new type or state is covered on the day that it is added. */
function examplesOf(option) {
  const schema = z.toJSONSchema(option);
  const choices = Object.entries(schema.properties).flatMap(([name, member]) =>
    (member.enum ?? []).map((value) => ({ [name]: value })),
  );
  return [false, true].flatMap((isFull) =>
    [{}, ...choices].map((choice) => ({ ...exampleOf(schema, isFull), ...choice, ...LINK })),
  );
}

test.each(auditRecord.options.map((option) => [option.shape.type.value, option]))(
  "a %s record, in each state and with or without its optional members, meets its class and reads as a line",
  (_type, option) => {
    for (const record of examplesOf(option)) {
      option.parse(record);
      const event = exported(record);
      expect(ocsfErrors(event), JSON.stringify(record)).toEqual([]);
      expect(event.class_uid).not.toBe(0);
      expect(describeRecord(record)).toMatch(/^2026-01-31T09:30:00Z {2}\w/);
      expect(describeRecord(record)).not.toMatch(/undefined|\[object/);
    }
  },
);

test.each([{ type: "novel" }, { type: "constructor", principal: 4, terminal: "" }, { type: "x", by: "me", call: {} }])(
  "%j, of an unknown type, is a Base Event that keeps its members",
  ({ type, ...members }) => {
    const event = exported({ type, ...members });
    expect(ocsfErrors(event)).toEqual([]);
    expect([event.type_uid, event.activity_name, event.unmapped]).toEqual([99, type, members]);
  },
);

const force = [rule("git.ordinary", "allow"), rule("git.force-push")];
test.each([
  [
    request("c1", "git push -f", { decision: "ask", rules: force }),
    {
      type_uid: 600399,
      time: 1769851800000,
      disposition_id: 14,
      firewall_rule: { uid: "git.force-push" },
      api: { operation: "terminal_run", request: { data: { command: "git push -f" } } },
      actor: { user: { name: "agent" }, session: { uid: "t1" } },
      device: { hostname: "build-7" },
      metadata: { sequence: 7, correlation_uid: "c1" },
    },
  ],
  [request("c1", "ls"), { action_id: 1, disposition_id: 1, severity_id: 1 }],
  [request("c1", "ls", { approved_by: "operator" }), { action_id: 1, disposition_id: 8 }],
  [
    program("c1", ["rm", "a b"], { decision: "deny" }),
    { type_uid: 100701, action_id: 2, status_id: 2, process: { pid: 41, cmd_line: "rm 'a b'", name: "rm" } },
  ],
  [
    access("connection", "c1", ["curl"], { host: "a.test", port: 443, address: "127.0.0.1", decision: "deny" }),
    {
      type_uid: 400105,
      disposition_id: 2,
      dst_endpoint: { hostname: "a.test", ip: "127.0.0.1", port: 443 },
      actor: { user: { name: "agent" }, process: { pid: 41, name: "curl" } },
    },
  ],
  [
    access("connection", "c1", ["curl"], { host: "::1", port: 80, repeats: 9 }),
    { type_uid: 400101, dst_endpoint: { ip: "::1" }, count: 9 },
  ],
  [
    access("credential", "c1", ["gh"], { use: "token", credential: "gh", host: "a.test", port: 443 }),
    { type_uid: 300299, activity_name: "token", service: { uid: "gh" }, dst_endpoint: { hostname: "a.test" } },
  ],
  [answer("a1", "denied"), { disposition_id: 25, actor: { user: { name: "operator" } }, entity: { uid: "a1" } }],
  [
    request("c1", "ls", { remote: { kind: "ssh", host: "db", port: 22 } }),
    { dst_endpoint: { hostname: "db", port: 22 } },
  ],
  [request("c1", "ls", { remote: { kind: "ssh", host: "::1" } }), { dst_endpoint: { ip: "::1" } }],
  [
    request("c1", "ls", { remote: { kind: "serial", device: "/dev/ttyS0" } }),
    { dst_endpoint: { interface_name: "/dev/ttyS0" } },
  ],
  [
    { type: "holding", state: "taken_over", terminal: "t1", principal: "next", by: "former" },
    { actor: { user: { name: "next" } }, status_detail: "taken_over" },
  ],
  [outcome("c1"), { status_id: 1, duration: 12 }],
  [outcome("c1", { exit_code: 2 }), { status_id: 2, status_code: "2" }],
  [
    { type: "checkpoint", reason: "start", fault: "Records were gone." },
    { class_uid: 1008, severity_id: 4 },
  ],
])("an event has its record's facts: %#", (record, expected) => {
  expect(exported(record)).toMatchObject(expected);
  expect(ocsfErrors(exported(record))).toEqual([]);
});

test.each([
  { src_endpoint: undefined },
  { severity_id: 7 },
  { disposition_id: 2 },
  { type_uid: 600301 },
  { actor: {} },
  { duration: 1.5 },
  { command: "ls" },
])("the check against the schema refuses %j", (change) => {
  expect(ocsfErrors(JSON.parse(JSON.stringify({ ...exported(request("c1", "ls")), ...change })))).not.toEqual([]);
});
