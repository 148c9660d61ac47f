import { Command } from "commander";
import { findRecording } from "../audit/read-recording.js";
import type { Verification } from "../audit/verify.js";
import { verifyAt } from "../audit/verify-at.js";
import { GateError } from "../common/errors.js";
import { locationsOf } from "../common/locations.js";
import { visible } from "../common/visible.js";
import { type LogOptions, showLog } from "./audit-log.js";
import { replay } from "./audit-replay.js";
import { EXIT_FAILED_CHECK } from "./exit.js";
import { print, printJson } from "./output.js";

function numberFor(flag: string, expected: string, isValid: (value: number) => boolean): (text: string) => number {
  return (text) => {
    if (text.trim() !== "" && isValid(Number(text))) return Number(text);
    throw new GateError("invalid", { what: `${flag} cannot be "${text}".`, next: `Give ${expected}.` });
  };
}

const parseCount = numberFor("-n", "a whole number, such as 20", (value) => Number.isInteger(value) && value >= 0);
const parseSpeed = numberFor("--speed", "a number from 0.01 up, such as 2", (value) => value >= 0.01);

function describeVerification(result: Verification): string[] {
  const { fault, records, checkpoints, key, first_seq, unsigned, end_checked, torn, reported } = result;
  if (fault) return [`FAILED ${fault.file}:${fault.line}: ${fault.message}`];
  return [
    `OK: the chain is intact. Records: ${records}, of which checkpoints signed by key ${key}: ${checkpoints}.`,
    first_seq > 1 && `This file is part of a longer log, from record ${first_seq}. Earlier files were not checked.`,
    unsigned > 0 && `Records not signed yet: ${unsigned}. The private key shows that ptygate wrote them.`,
    ...torn.map(({ file, line }) => `${file}:${line} is unfinished, as a crash leaves a line. It is not a record.`),
    ...reported.map(({ file, line, message }) => `${file}:${line} says that the daemon found damage: ${message}`),
    !end_checked && "No later checkpoint was at hand, so records cut from the end would not show.",
  ].filter((line) => typeof line === "string");
}

export function auditCommand(): Command {
  const audit = new Command("audit").description("check and read the audit log, and play recordings");
  audit
    .command("verify")
    .description("check that nothing in the log was changed")
    .argument("[path]", "a log's folder, or one of its files (default: your own log)")
    .option("--key <file>", "the public key of the host that wrote it (default: your own)")
    .option("--checkpoint <file>", "a checkpoint line kept elsewhere, which the log must contain")
    .option("--json", "print one JSON object")
    .action(async (path: string | undefined, options: { key?: string; checkpoint?: string; json?: boolean }) => {
      const target = { path, keyFile: options.key, checkpointFile: options.checkpoint };
      const result = await verifyAt(locationsOf(process.env), target);
      if (!result.ok) process.exitCode = EXIT_FAILED_CHECK;
      if (options.json) printJson(result);
      else print(describeVerification(result).map(visible).join("\n"));
    });
  audit
    .command("log")
    .description("show what was asked, decided and done, oldest first")
    .option("-n, --last <count>", "only the last records", parseCount)
    .option("--programs", "also every program that started without a question")
    .option("--json", "print one JSON array, with those programs")
    .action((options: LogOptions) => showLog(locationsOf(process.env).audit, options));
  audit
    .command("replay")
    .description("play what a terminal printed")
    .argument("<terminal>", "a terminal's id, or a .cast file")
    .option("--speed <factor>", "how many times faster", parseSpeed, 1)
    .action((terminal: string, options: { speed: number }) =>
      replay(findRecording(locationsOf(process.env).recordings, terminal), options.speed),
    );
  return audit;
}
