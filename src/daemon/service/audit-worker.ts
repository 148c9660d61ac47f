// A worker thread that runs one `ptygate audit` command in the service, for a person who cannot open its files.
import { createReadStream } from "node:fs";
import { workerData } from "node:worker_threads";
import { exportLog } from "../../audit/commands/export-log.js";
import { runVerify } from "../../audit/commands/run-verify.js";
import { showForwarding } from "../../audit/commands/show-forwarding.js";
import { showKey } from "../../audit/commands/show-key.js";
import { showLog } from "../../audit/commands/show-log.js";
import { queryLog } from "../../audit/query/query-log.js";
import { findRecording } from "../../audit/recording/read-recording.js";
import { GateError, messageOf } from "../../common/errors.js";
import { EXIT_BAD_USAGE, EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import { SERVICE_LOCATIONS as locations } from "../../common/locations.js";
import { printStderr, writeStdout } from "../../common/output.js";
import type { AuditWorkerInput } from "./audit-handler.js";

const { reading, flags, subject, isTerminal } = workerData as AuditWorkerInput;

async function sendRecording(terminal = ""): Promise<void> {
  const unlimited = { maxBytes: Number.POSITIVE_INFINITY };
  // The pattern prevents the id from being treated as a file name.
  const isId = /^term-\w+$/.test(terminal);
  const page =
    isId && subject ? await queryLog(locations.audit, { terminal, subject, limit: 1 }, unlimited) : undefined;
  const isVisible = page?.entries.length !== 0;
  if (!isId || !isVisible) {
    const next = "`ptygate audit log` shows each terminal's id.";
    throw new GateError("not_found", { what: `There is no recording of "${terminal}".`, next });
  }
  for await (const chunk of createReadStream(findRecording(locations.recordings, terminal))) await writeStdout(chunk);
}

const COMMANDS: Record<AuditWorkerInput["reading"], () => unknown> = {
  log: () => showLog(locations.audit, { ...flags, subject }),
  export: () => exportLog(locations.audit, { format: "jsonl", ...flags, subject }),
  verify: () =>
    runVerify(locations, undefined, { json: flags.json, recordings: flags.recordings === false ? false : undefined }),
  key: () => showKey(locations, flags),
  forwarding: () => showForwarding(locations, flags),
  recording: () => sendRecording(flags.terminal),
};

try {
  process.stdout.isTTY = isTerminal;
  await COMMANDS[reading]();
} catch (error) {
  printStderr(`ptygate: ${messageOf(error)}`);
  process.exitCode = error instanceof GateError && error.code === "invalid" ? EXIT_BAD_USAGE : EXIT_FAILED_CHECK;
}
