import { EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import type { Locations } from "../../common/locations.js";
import { type OptionalLine, printJson, printLines } from "../../common/output.js";
import type { RecordingsReport, Verification } from "../verify/report.js";
import { verifyTarget } from "../verify/verify-target.js";

export interface VerifyFlags {
  readonly key?: string;
  readonly checkpoint?: string;
  readonly recordings?: string | false;
  readonly received?: boolean;
  readonly json?: boolean;
}

/** The JSON output has all names. */
const NAMES_SHOWN = 3;

const listed = (label: string, names: readonly string[]): OptionalLine =>
  names.length > 0 &&
  `${label}: ${names.slice(0, NAMES_SHOWN).join(", ")}` +
    (names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more.` : ".");

const recordingNotes = ({ compared, sealed, checked, found, unsealed, absent }: RecordingsReport): OptionalLine[] => [
  !compared &&
    sealed > 0 &&
    `Recordings were not checked. The log seals ${sealed}: name their folder with --recordings.`,
  checked > 0 && `Recordings that match their seals: ${checked}.`,
  listed("Sealed late, as after a crash, and proven only from then on", found),
  listed("Recordings with no seal, as while a terminal lives, and so not proven", unsealed),
  listed("Recordings that were never sealed and are not there", absent),
];

function notesOn(result: Verification): OptionalLine[] {
  const { fault, records, checkpoints, keys, first_seq, start_retired, unsigned, checked_seq, reported } = result;
  const torn = result.torn.map(
    ({ file, line }) => `${file}:${line} is unfinished, as a crash leaves a line. It is not a record.`,
  );
  if (fault) {
    const failed = `FAILED ${fault.file}:${fault.line}: ${fault.message}`;
    if (fault.kind === "unsigned")
      return [failed, `The ${records - unsigned} records before them are intact.`, ...torn];
    return [failed, ["retention", "recording"].includes(fault.kind) && "The chain itself is unbroken."];
  }
  const signers = keys.length > 1 ? `keys ${keys.join(", then ")}` : `key ${result.key}`;
  return [
    `OK: the chain is intact. Records: ${records}, of which checkpoints signed by ${signers}: ${checkpoints}.`,
    start_retired && `Retention removed the records before ${first_seq}, and signed for it.`,
    first_seq > 1 &&
      !start_retired &&
      `This file is part of a longer log, from record ${first_seq}. Earlier files were not checked.`,
    unsigned > 0 && `Records not signed yet: ${unsigned}. The private key shows that ptygate wrote them.`,
    ...torn,
    ...reported.map(({ file, line, message }) => `${file}:${line} is a report by the daemon: ${message}`),
    ...recordingNotes(result.recordings),
    checked_seq === undefined
      ? "No later checkpoint was available, so records cut from the end would not show."
      : `The log contains the checkpoint that was kept of it, record ${checked_seq}. A cut after that would not show.`,
  ];
}

export async function runVerify(locations: Locations, path: string | undefined, flags: VerifyFlags): Promise<void> {
  const { key: keyFile, checkpoint: checkpointFile, recordings, received: isReceived } = flags;
  const result = await verifyTarget(locations, { path, keyFile, checkpointFile, recordings, isReceived });
  if (!result.ok) process.exitCode = EXIT_FAILED_CHECK;
  if (flags.json) printJson(result);
  else printLines(notesOn(result));
}
