import { readdirSync } from "node:fs";
import { vi } from "vitest";
import { tryOrUndefined } from "../../src/common/errors.js";
import { processStatus } from "../../src/common/process/procfs.js";

const PATIENT = { timeout: 60_000, interval: 10 };

export const lives = (pid) => !["Z", undefined].includes(processStatus(pid)?.state);

/** Resolves once its sockets have closed, which they do with its last thread. */
export async function killWhole(pid) {
  process.kill(pid, "SIGKILL");
  const threads = () => tryOrUndefined(() => readdirSync(`/proc/${pid}/task`).length) ?? 0;
  await vi.waitUntil(() => !lives(pid) && threads() <= 1, PATIENT);
}

/** Holds a process still during `events`, so that it meets all of them at once. */
export async function whilePaused(pid, events) {
  process.kill(pid, "SIGSTOP");
  try {
    await vi.waitUntil(() => processStatus(pid)?.state === "T", PATIENT);
    await events();
  } finally {
    process.kill(pid, "SIGCONT");
  }
}
