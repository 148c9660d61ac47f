import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { AuditLog } from "../../src/audit/log.js";
import { locationsOf } from "../../src/common/locations.js";
import { scratchFolder } from "../support/scratch.js";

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

/** A throwaway home, and a clock that stands still so that checkpoints come only when a test moves it. */
export function auditHome() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"], now: new Date("2026-01-31T09:30:00Z") });
  onTestFinished(() => void vi.useRealTimers());
  const locations = locationsOf({ PTYGATE_HOME: scratchFolder() });
  const faults = [];
  const start = () => new AuditLog(locations, (error) => faults.push(error));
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
  return { locations, faults, start, files, run };
}

export const linesOf = (file) => readFileSync(file, "utf8").split("\n").slice(0, -1);
export const recordsOf = (file) => linesOf(file).map((line) => JSON.parse(line));
export const editLines = (file, edit) => writeFileSync(file, edit(linesOf(file)).join("\n").concat("\n"));
