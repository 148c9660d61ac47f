import { rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { digestOf } from "../../common/digests.js";
import { messageOf } from "../../common/errors.js";
import { StoredJson } from "../../common/fs/stored-json.js";
import { type Environment, locationsOf } from "../../common/locations.js";
import { policyErrorAt } from "./diagnostics.js";
import type { FileStamps } from "./file-stamps.js";
import { type Statement, statementSchema } from "./statement.js";

/** An agent that keeps rewriting the project layer must not fill the disk or slow every verdict. */
const SEEN_MAX_BYTES = 2_000_000;
/** SEEN_MAX_BYTES counts characters, each of up to three bytes. */
const RECORD_MAX_BYTES = 4 * SEEN_MAX_BYTES;

const recordSchema = z.object({
  workspace: z.string(),
  digest: z.string().optional(),
  restrictions: z.array(statementSchema),
});
type TrustRecord = z.infer<typeof recordSchema>;

const trustJson = new StoredJson({
  version: 1,
  schema: recordSchema,
  maxBytes: RECORD_MAX_BYTES,
  usesCallerRights: true,
});

interface Project {
  readonly env: Environment;
  readonly workspace: string;
}

export interface ProjectTrust {
  /** The digest of the content that a human last trusted. */
  readonly digest: string | undefined;
  /** The restrictions of that content, and all that a daemon has seen since. */
  readonly restrictions: readonly Statement[];
}

// A human writes one record and the daemon the other, so neither can undo what the other just wrote.
const fileOf = ({ env, workspace }: Project, record: "trusted" | "seen"): string =>
  join(locationsOf(env).state, "trust", `${digestOf(workspace).slice(0, 32)}.${record}.json`);

function readRecord(file: string, stamps: FileStamps): TrustRecord | undefined {
  if (!stamps.exists(file)) return undefined;
  const record = trustJson.tryRead(file);
  if (record) return record;
  const fix = "Delete it, then run `ptygate policy trust`.";
  throw policyErrorAt(file, `This record of a project layer is damaged, or from a newer ptygate. ${fix}`);
}

function writeRecord(file: string, record: TrustRecord): void {
  try {
    trustJson.write(file, record);
  } catch (error) {
    throw policyErrorAt(file, `The project layer cannot be recorded: ${messageOf(error)}. Make the folder writable.`);
  }
}

export function readTrust(project: Project, stamps: FileStamps): ProjectTrust {
  const trusted = readRecord(fileOf(project, "trusted"), stamps);
  const seen = readRecord(fileOf(project, "seen"), stamps);
  return { digest: trusted?.digest, restrictions: [...(trusted?.restrictions ?? []), ...(seen?.restrictions ?? [])] };
}

export function recordSeen(project: Project, restrictions: Statement[]): void {
  const { workspace } = project;
  if (JSON.stringify(restrictions).length > SEEN_MAX_BYTES) {
    throw policyErrorAt(workspace, "Its project layer has changed too often. Review it with `ptygate policy trust`.");
  }
  writeRecord(fileOf(project, "seen"), { workspace, restrictions });
}

export function recordTrusted(project: Project, digest: string, restrictions: Statement[]): void {
  writeRecord(fileOf(project, "trusted"), { workspace: project.workspace, digest, restrictions });
  rmSync(fileOf(project, "seen"), { force: true });
}
