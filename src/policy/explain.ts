import { shown as withGapsShown } from "../shell/word.js";
import { analyzeRequest } from "./analyze/analyze-request.js";
import { REMOTE_HOME, REMOTE_TERMINAL } from "./analyze/remote-terminal.js";
import type { Facts } from "./facts.js";
import { judge } from "./judge.js";
import type { PathRegion } from "./paths/place-classifier.js";
import type { InputReader, InputRequest, Remote, RunRequest } from "./request.js";
import type { Access } from "./rules/rule-schema.js";
import type { Decision, Match } from "./verdict.js";

export interface ExplainedPath {
  readonly path: string;
  readonly access: Access;
  readonly place: PathRegion | "unknown";
}

/** Text that is unknown until the command runs appears as `<unknown>`, `<downloaded>`, `<name>` or `*`. */
export interface ExplainedCommand {
  /** Empty for a bare redirect. */
  readonly argv: readonly string[];
  /** The wrappers that start it, outermost first. */
  readonly wrappers: readonly string[];
  readonly host?: string;
  /** The possible working directories, joined by " or ". */
  readonly cwd: string;
  readonly paths: readonly ExplainedPath[];
}

export interface Explanation {
  readonly commands: readonly ExplainedCommand[];
  readonly verdict: { readonly decision: Decision; readonly rules: readonly Match[] };
}

const UNKNOWN_READER: InputReader = { kind: "unknown", programs: [], shellBehind: false };

const shown = (text: string): string => withGapsShown(text).replaceAll(REMOTE_HOME, "~");

/** How `terminal_run` would analyze and judge `command`. */
export function explain(command: string, facts: Facts, remote?: Remote): Explanation {
  const call = { tool: "terminal_run", ...(remote && { remote }) };
  const isTyped = remote?.kind === "serial";
  const request: RunRequest | InputRequest = isTyped
    ? { ...call, kind: "input", typed: `${command}\r`, submitted: command, edited: false, reader: UNKNOWN_READER }
    : { ...call, kind: "run", command };
  const { steps, places } = analyzeRequest(request, facts);
  const commands = steps
    .filter(({ kind, scope }) => kind === "command" && (isTyped || !scope.tentative))
    .map(({ words, scope, cwds, paths }) => ({
      argv: words.map((word) => shown(word.text)),
      wrappers: scope.via.filter((name) => name !== REMOTE_TERMINAL).map(shown),
      ...(scope.host !== undefined && { host: shown(scope.host) }),
      cwd: scope.host === undefined ? cwds.map(shown).join(" or ") : "<unknown>",
      paths: paths
        // Any argument may be a path. Showing those that do not exist in the workspace would only add noise.
        .filter(
          (use) =>
            use.access !== "name" ||
            (!use.unknown &&
              !use.remote &&
              (facts.files.kind(use.path) !== "absent" || places.zoneOf(use) === "outside")),
        )
        .map((use) => ({
          path: use.unknown ? "<unknown>" : shown(use.path),
          access: use.access,
          place: use.unknown ? ("unknown" as const) : places.zoneOf(use),
        })),
    }));
  const verdict = judge(request, facts);
  // These two fields are only for approval requests.
  const rules = verdict.rules.map(({ targets: _targets, matched: _matched, ...match }) => match);
  return { commands, verdict: { decision: verdict.decision, rules } };
}
