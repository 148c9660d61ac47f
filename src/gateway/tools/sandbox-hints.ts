import { dirname, join, resolve } from "node:path";
import { advice, joinMessages, type Message, NAME } from "../../common/advice.js";
import { hasNeeds } from "../../policy/analyze/exec-request.js";
import { PACKAGE_MANAGER_FILES } from "../../redact/package-manager-secrets.js";
import type { Confinement } from "../../sandbox/confinement.js";
import { realPathOf, statsOf } from "../../sandbox/disk.js";
import type { PathZones } from "../../sandbox/zones.js";
import type { TerminalOutcome } from "../../terminal/terminal-types.js";
import type { TerminalGate } from "../exec/terminal-gate.js";

const READ_ONLY = /Read-only file system|\bEROFS\b|Device or resource busy/i;
const REFUSED = /^.*(?:Permission denied|Operation not permitted|No such file|\bEACCES\b|\bENOENT\b).*$/gim;
const PATH = /(?<![\w.])(?:~|\.\.)?\/[^\s'"`‘’:,)]+/g;
const NO_PRIVILEGE = /no new privileges|must be owned by uid 0|are you root|must be (?:run as )?root|setresuid/i;
const NO_NETWORK =
  /Could not resolve|Temporary failure in name resolution|Network is unreachable|\bEAI_AGAIN\b|\bENOTFOUND\b/i;
const NO_ACCESS = /denied|auth|credential|log ?in|token|could not read|connect|host key|no configuration|permitted/i;
const OTHER_TERMINAL = /\bkill\b.*(?:No such process|Operation not permitted)/i;

const TCP_ONLY = "Only TCP connections leave the sandbox: no UDP or ping does, and DNS gives only addresses.";

/** Only the end of the output is searched: errors come last, and a hint must be cheap. */
const SEARCHED_CHARS = 4096;
const MAX_PATHS = 16;

function refusedPath(output: string, zones: PathZones, cwd: string): string | undefined {
  const named = (output.match(REFUSED) ?? []).flatMap((line) =>
    (line.match(PATH) ?? []).map((path) => ({ path: resolve(cwd, path), isAbsent: /No such|ENOENT/i.test(line) })),
  );
  const isOnlyOnHost = (path: string): boolean => !statsOf(zones.hostPath(path)) && statsOf(path) !== undefined;
  return named.slice(-MAX_PATHS).find(({ path, isAbsent }) => {
    if (zones.isVisible(path)) return !isAbsent && zones.accessAt(path) === "read";
    // The hint must not reveal whether a hidden path exists.
    return zones.accessAt(path) === "hidden" || [path, dirname(path)].some(isOnlyOnHost);
  })?.path;
}

const PACKAGE_FAILURE =
  /\bE?40[134]\b|ENEEDAUTH|unauthori[sz]ed|authenticat|forbidden|(?:npm|yarn|gem|conda)rc|\.cargo\/config|settings\.xml|gradle\.properties|auth\.json/i;

/** For a file that the user has saved since the sandbox was made, and that only a new one would show. */
function lateFileHint(output: string, confinement: Confinement, home: string, cwd: string): Message | undefined {
  const { zones, sandbox, compiledAt = Infinity } = confinement;
  const isNewer = (path: string): boolean => (statsOf(realPathOf(path) ?? path)?.ctimeMs ?? 0) > compiledAt;
  const settings =
    PACKAGE_FAILURE.test(output) && zones.accessAt(realPathOf(home) ?? home) === "read" ? PACKAGE_MANAGER_FILES : [];
  const refused =
    sandbox.kind === "landlock" ? (output.match(REFUSED) ?? []).filter((line) => /denied|EACCES/i.test(line)) : [];
  const named = refused
    .flatMap((line) => line.match(PATH) ?? [])
    .slice(-MAX_PATHS)
    .map((path) => resolve(cwd, path));
  const isNewFile = (path: string): boolean =>
    zones.accessAt(path) === "read" && !!statsOf(path)?.isFile() && isNewer(path);
  const path = settings.map((name) => join(home, name)).find(isNewer) ?? named.find(isNewFile);
  return (
    path &&
    joinMessages(
      `${path} was saved after this terminal opened, and only a new terminal can use it.`,
      advice`Start one with ${NAME.open}.`,
    )
  );
}

/** A hint with the cause and what to try, if the sandbox seems to have caused a failure. */
export function sandboxHint(
  { output, stderr = "", exit_code, cwd = "/" }: TerminalOutcome,
  gate: TerminalGate,
): Message | undefined {
  const { confinement, programsRun, mayLeave } = gate.latestCommand();
  if (!confinement || output.length + stderr.length === 0) return undefined;
  const text = `${output.slice(-SEARCHED_CHARS)}\n${stderr.slice(-SEARCHED_CHARS)}`;
  const hasFailed = exit_code !== undefined && exit_code !== 0;
  if (OTHER_TERMINAL.test(text)) {
    return joinMessages(
      "A terminal reaches only its own processes.",
      advice`Stop another terminal's with ${NAME.signal} or ${NAME.close}.`,
    );
  }
  const late = hasFailed || text.match(REFUSED) ? lateFileHint(text, confinement, gate.client.home, cwd) : undefined;
  if (late) return late;
  const path = refusedPath(text, confinement.zones, cwd);
  const cause =
    (READ_ONLY.test(text) && "The sandbox keeps that path read-only.") ||
    (path && `The sandbox does not allow that use of ${path}.`) ||
    (hasFailed &&
      NO_PRIVILEGE.test(text) &&
      "Nothing gains privileges here: give sudo as a whole command by itself.") ||
    (hasFailed &&
      !confinement.hasNetwork &&
      NO_NETWORK.test(text) &&
      (confinement.isNetworkGated ? TCP_ONLY : "The sandbox has no network.")) ||
    (hasFailed &&
      NO_ACCESS.test(text) &&
      programsRun.some(hasNeeds) &&
      "The sandbox hides the user's credentials and sockets.");
  if (!cause) return undefined;
  return mayLeave
    ? joinMessages(cause, advice`If the work needs it, ${NAME.runAgainWith} unconfined: true, which asks the human.`)
    : `${cause} If the work needs it, tell the user.`;
}
