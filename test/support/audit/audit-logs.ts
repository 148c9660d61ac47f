import { createHash, createPrivateKey } from "node:crypto";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { describeEntry } from "../../../src/audit/query/describe-record.js";
import { verifyTarget } from "../../../src/audit/verify/verify-target.js";
import { AuditLog } from "../../../src/audit/write/audit-log.js";
import { locationsOf } from "../../../src/common/locations.js";
import { onCleanup } from "../cleanup.js";
import { scratchFolder } from "../scratch.js";

export const decision = (command, more = {}) => ({
  type: "decision",
  call: "c1",
  principal: "agent",
  tool: "terminal_run",
  terminal: "t1",
  workspace: "/srv/app",
  command,
  decision: "allow",
  rules: [],
  level: "medium",
  policy: "5d41402abc4b2a76",
  enforcement: ["text"],
  ...more,
});

export const describeRecord = (record) => describeEntry({ records: [record], more_programs: 0 }).join("\n");

/** A throwaway home, and a clock that stands still so that checkpoints come only when a test moves it. */
export function auditHome() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"], now: new Date("2026-01-31T09:30:00Z") });
  onCleanup(() => void vi.useRealTimers());
  const locations = locationsOf({ PTYGATE_HOME: scratchFolder() });
  const errors = [];
  const start = () => new AuditLog(locations, (error) => errors.push(error));
  const files = () =>
    readdirSync(locations.audit)
      .sort()
      .map((name) => join(locations.audit, name));
  function run(commands, ending = "stop") {
    const log = start();
    for (const command of commands) log.append(decision(command));
    if (ending === "stop") log.close();
    else vi.clearAllTimers();
  }
  return { locations, errors, start, files, run };
}

// PKCS #8 for the all-zero seed: what it signs comes out the same each time, and it protects nothing.
export const SAMPLE_KEY_DER = Buffer.concat([Buffer.from("302e020100300506032b657004220420", "hex"), Buffer.alloc(32)]);
export const SAMPLE_KEY = createPrivateKey({ key: SAMPLE_KEY_DER, format: "der", type: "pkcs8" }).export({
  type: "pkcs8",
  format: "pem",
});

/** A copy of a file, as someone keeps it off the host. */
export function keptCopy(file) {
  const copy = join(scratchFolder(), "kept");
  cpSync(file, copy);
  return copy;
}

export const publicKeyOf = (locations) => keptCopy(join(locations.keys, "audit.pub"));

/** As a third party, who has no key of the host but the one that they give. */
export const verifyElsewhere = (path, keyFile, more = {}) =>
  verifyTarget(locationsOf({ PTYGATE_HOME: scratchFolder() }), { path, keyFile, ...more });

/** Recomputes the numbers and hashes, which needs no key. `reseal` gets each line that is a checkpoint. */
export function rechained(lines, reseal = (line) => line) {
  let prev = "0".repeat(64);
  return lines.map((line, index) => {
    const record = { ...JSON.parse(line), seq: index + 1, prev };
    const forged = record.type === "checkpoint" ? reseal(JSON.stringify(record)) : JSON.stringify(record);
    prev = createHash("sha256").update(forged).digest("hex");
    return forged;
  });
}

/** For `rechained`, by someone who has `key`. */
export const signingWith =
  (key, more = {}) =>
  (line) =>
    key.withSignature(
      JSON.stringify({ ...JSON.parse(line), key: key.publicKey.id, ...more, signature: undefined }).slice(0, -1),
    );

export const linesOf = (file) => readFileSync(file, "utf8").split("\n").slice(0, -1);
export const recordsOf = (file) => linesOf(file).map((line) => JSON.parse(line));
export const editLines = (file, edit) => writeFileSync(file, edit(linesOf(file)).join("\n").concat("\n"));
