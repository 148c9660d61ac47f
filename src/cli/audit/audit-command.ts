import { existsSync, mkdtempSync, openSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { exportLog } from "../../audit/commands/export-log.js";
import { runVerify, type VerifyFlags } from "../../audit/commands/run-verify.js";
import { showForwarding } from "../../audit/commands/show-forwarding.js";
import { showKey } from "../../audit/commands/show-key.js";
import { showLog } from "../../audit/commands/show-log.js";
import { OCSF_VERSION } from "../../audit/export/ocsf-classes.js";
import { findRecording } from "../../audit/recording/read-recording.js";
import { type Locations, locationsOf } from "../../common/locations.js";
import { print, printJson } from "../../common/output.js";
import { startAndCallDaemon } from "../daemon/human-client.js";
import { numberParser } from "../options.js";
import { withDefaultLog } from "./default-log.js";
import { logAction, withFilters } from "./filter-flags.js";
import { replay } from "./replay.js";

const parseSpeed = numberParser("--speed", "a number from 0.01 up, such as 2", (value) => value >= 0.01);
const parseCount = numberParser("-n", "a whole number, such as 20", (value) => Number.isInteger(value) && value >= 0);

/** Through the daemon, which is the log's only writer. */
async function rotateKey({ json }: { json?: boolean }): Promise<void> {
  const { key, previous } = await startAndCallDaemon({ op: "rotate-key" });
  if (json) printJson({ key, previous });
  else {
    print(`Key ${key} signs the log from now on. Key ${previous} vouched for it, and its private half is destroyed.`);
    print("Either public key verifies the whole log. `ptygate audit key` prints the new one.");
  }
}

function verifyLog(path: string | undefined, flags: VerifyFlags): Promise<void> {
  if (path !== undefined) return runVerify(locationsOf(process.env), path, flags);
  return withDefaultLog("verify", flags, (locations) => runVerify(locations, path, flags));
}

/** A service's recording is fetched completely first, since a replay runs at its own pace. */
async function replayRecording(terminal: string, { speed }: { speed: number }): Promise<void> {
  if (existsSync(terminal)) return replay(findRecording(locationsOf(process.env).recordings, terminal), speed);
  const fetched: Buffer[] = [];
  const readLocally = ({ recordings }: Locations): Promise<void> => replay(findRecording(recordings, terminal), speed);
  await withDefaultLog("recording", { terminal }, readLocally, (bytes) => fetched.push(bytes));
  if (fetched.length === 0) return;
  const directory = mkdtempSync(join(tmpdir(), "ptygate-"));
  const file = join(directory, `${terminal}.cast`);
  writeFileSync(file, Buffer.concat(fetched));
  // Unlinked once it is open, so that Ctrl+C leaves nothing behind.
  const descriptor = openSync(file, "r");
  rmSync(directory, { recursive: true });
  await replay(`/proc/self/fd/${descriptor}`, speed);
}

export function auditCommand(): Command {
  const audit = new Command("audit").description("check and read the audit log, and play recordings");
  audit
    .command("verify")
    .description("check that nothing in the log was changed")
    .argument("[path]", "a log's folder, or one of its files (default: your own log)")
    .option("--key <file>", "the public key of the host that wrote it (default: your own)")
    .option("--checkpoint <file>", "a checkpoint line kept elsewhere, which the log must contain")
    .option("--recordings <folder>", "the recordings that it seals (default: your own, for your own log)")
    .option("--no-recordings", "check only the log")
    .option("--received", "the path contains a collector's lines, in any order and with repeats")
    .option("--json", "print one JSON object")
    .action(verifyLog);
  audit
    .command("key")
    .description("print the public key that verifies the log")
    .option("--json", "print one JSON object, with the earlier keys")
    .action((flags: { json?: boolean }) => withDefaultLog("key", flags, (locations) => showKey(locations, flags)));
  audit
    .command("rotate-key")
    .description("sign with a new key from now on, and destroy the old one")
    .option("--json", "print one JSON object")
    .action(rotateKey);
  withFilters(audit.command("log").description("show what was asked, decided and done, oldest first"))
    .option("-n, --last <count>", "only the last commands and events, or with --json the last records", parseCount)
    .option("--programs", "also every program that started without a question")
    .option("--json", "print one JSON array of records, with those programs; with --follow, one record a line")
    .action(logAction("log", showLog));
  withFilters(audit.command("export").description("print records for another system, one JSON object a line"))
    .addOption(
      new Option("--format <format>", `the lines as stored, or OCSF ${OCSF_VERSION} events`)
        .choices(["jsonl", "ocsf"])
        .default("jsonl"),
    )
    .option("--host <name>", "for OCSF, the host that wrote the log (default: this one)")
    .action(logAction("export", exportLog));
  audit
    .command("forwarding")
    .description("show how far the collector is behind, and why")
    .option("--json", "print one JSON object")
    .action((flags) => withDefaultLog("forwarding", flags, (locations) => showForwarding(locations, flags)));
  audit
    .command("replay")
    .description("play what a terminal printed")
    .argument("<terminal>", "a terminal's id, or a .cast file")
    .option("--speed <factor>", "how many times faster", parseSpeed, 1)
    .action(replayRecording);
  return audit;
}
