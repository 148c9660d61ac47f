import { basename } from "node:path";
import { type ChainHead, describeTorn, EMPTY_CHAIN, headAt, isTornAfter } from "../chain.js";
import type { PrivateKey } from "../keys/key-pair.js";
import type { Checkpoint } from "../record-schema.js";
import type { LogFile } from "./log-file.js";

export type ResumeFindings = Pick<Checkpoint, "torn" | "fault">;

interface Resumption {
  readonly head: ChainHead;
  /** Present when the newest file must stay as it is, as evidence, and a new file must start with the reason. */
  readonly findings?: ResumeFindings;
}

/**
 * Finds where the chain continues, given the latest `known` head. Reading the last line is enough: if this key wrote
 * it, it contains the hash of the true history, so continuing from it does not legitimize any earlier edit.
 */
export function resume(newest: LogFile | undefined, key: PrivateKey, known: ChainHead = EMPTY_CHAIN): Resumption {
  const broken = (fault: string, head = known): Resumption => ({
    head: { seq: Math.max(head.seq, newest?.firstSeq ?? 0), hash: head.hash },
    findings: { fault },
  });
  if (!newest) return known.seq === 0 ? { head: known } : broken(`Records 1 to ${known.seq} were gone.`);

  const name = basename(newest.path);
  const { line, fragment } = newest.readEnd();
  if (!line || !key.wrote(line)) return broken(`The last line of ${name} was not written with this key.`);
  const head = headAt(line);
  if (head.seq < Math.max(known.seq, newest.firstSeq) || (head.seq === known.seq && head.hash !== known.hash)) {
    return broken(`${name} ended at record ${head.seq}, which is not where the log had come to.`);
  }
  if (fragment.length === 0) return { head };
  if (!isTornAfter(head, fragment)) return broken(`${name} ended in bytes that are not the start of a record.`, head);
  return { head, findings: { torn: describeTorn(fragment) } };
}
