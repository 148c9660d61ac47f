import { basename, resolve } from "node:path";
import { processEnviron } from "../../common/process/procfs.js";
import { sharesVerdictWithHelpers } from "../../policy/analyze/exec-request.js";
import type { ExecFacts } from "../../policy/facts.js";
import type { OlderWork } from "../../policy/host/older-work.js";
import { tablesFor } from "../../policy/tables/tables.js";
import { realPathOf } from "../../sandbox/disk.js";
import { isBrokerFile } from "../../sandbox/supervisor/broker-folder.js";
import type { HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { PathZones } from "../../sandbox/zones.js";
import type { Client } from "../client.js";
import type { GatedCommand } from "./gated-command.js";
import type { ProcessOrigin, SupervisedPid, TrackedProcess } from "./lineage.js";

const CHANGEABLE = ["write", "scratch", "empty"];

const isChangeable = (path: string, zones: PathZones): boolean => CHANGEABLE.includes(zones.accessAt(resolve(path)));

export function execFactsOf(
  { pid }: SupervisedPid,
  command: GatedCommand,
  client: Client,
  olderWork: OlderWork,
  zones?: PathZones,
): ExecFacts {
  let variables: [string, string][] | undefined;
  return {
    command: command.text,
    isShielded: zones !== undefined || client.enforcement.sandbox !== undefined,
    isBrokerFile: (path) => zones !== undefined && isBrokerFile(path),
    deletedSingly: command.deletedSingly,
    canChange: (path, orBelow) =>
      !zones ||
      isChangeable(path, zones) ||
      (orBelow === true && zones.inside(resolve(path)).some(([, { access }]) => access === "write")),
    containsOlderWork: (path) => olderWork.isIn(zones?.hostPath(path) ?? path),
    variables() {
      variables ??= Object.entries(processEnviron(pid) ?? {}).filter(([name, value]) => client.keptEnv[name] !== value);
      return variables;
    },
  };
}

/** The file that will run. Undefined if a traced process names a file that does not exist, as in a PATH search. */
export function executableOf({ file, cwd, isTraced, pid }: HeldExec, zones: PathZones | undefined): string | undefined {
  if (!isTraced || file.startsWith("/memfd:")) return file;
  const path = resolve(cwd, file).replace(/^\/proc\/self\/|^\/dev\/(?=fd\/)/, `/proc/${pid}/`);
  return realPathOf(zones?.hostPath(path) ?? path) ?? (path.startsWith("/proc/") ? path : undefined);
}

/** Thousands of processes are tracked, so only a program that can have helpers keeps its arguments. */
export const programSummary = ({ file, argv }: HeldExec): TrackedProcess["program"] =>
  tablesFor(basename(file)).helpers.length > 0 ? { file, argv } : { file: "", argv: [] };

const MAX_KEPT_ARGV_CHARS = 4096;

/** Kept only where a rule on connections or credentials may name the program. */
export function startedAsOf({ file, argv }: HeldExec, { policy }: Client): TrackedProcess["startedAs"] {
  const { connect, credential } = policy.rules.onAccess;
  const isKept = connect.length + credential.length > 0 && argv.join(" ").length <= MAX_KEPT_ARGV_CHARS;
  return isKept ? { file, argv } : undefined;
}

/** Whether an installed program is starting itself, with no shell in between, for part of what it was judged for. */
export function isHelper({ file, argv }: HeldExec, { process, parent }: ProcessOrigin, zones?: PathZones): boolean {
  const starter = parent?.program;
  if (!starter || process.program) return false;
  const name = basename(starter.file);
  if (basename(file) !== name || basename(argv[0] ?? "") !== name) return false;
  return sharesVerdictWithHelpers([name, ...starter.argv.slice(1)]) && !(zones && isChangeable(starter.file, zones));
}
