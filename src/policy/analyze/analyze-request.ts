import { resolve } from "node:path";
import { expandHome } from "../../common/locations.js";
import type { AnalysisPass } from "../../shell/budget.js";
import { MAX_COMMAND_BYTES, overLimit } from "../../shell/limits.js";
import { usesHistoryExpansion } from "../../shell/syntax.js";
import { lineScope, type Scope } from "../../shell/walk/scope.js";
import { initialState, type State, withVariable } from "../../shell/walk/state.js";
import { UNKNOWN, wordsOf } from "../../shell/word.js";
import type { Facts } from "../facts.js";
import { interpretationOf } from "../input-interpretation.js";
import type { PathUse } from "../paths/place-classifier.js";
import {
  type InputRequest,
  isAccessRequest,
  type OpenRequest,
  type PolicyRequest,
  remoteOf,
  upstreamOf,
} from "../request.js";
import { CommandAnalyzer } from "./command-analyzer.js";
import { analyzeExec } from "./exec-request.js";
import { invocationOfArgv, isShell } from "./invocation.js";
import { REMOTE_HOME, remoteDirectory, remoteFacts, remoteScope } from "./remote-terminal.js";
import { stepOf } from "./step.js";
import { analyzeToolArguments } from "./upstream-arguments.js";

const SYSTEM_SHELL = /^(\/(usr\/|opt\/homebrew\/)?(local\/)?bin\/)?[^/]+$/;

function textsOf(request: PolicyRequest): string[] {
  if (request.kind === "tool" || isAccessRequest(request)) return [];
  if (request.kind === "run") return [request.command];
  if (request.kind === "exec") return ["", ...request.argv];
  if (request.kind === "input") return [request.submitted];
  return [request.command ?? "", request.shell, request.cwd, ...Object.entries(request.env).flat()];
}

/** When PTYGATE_HOME is set it contains all of ptygate's files, so a path that uses the variable is treated as one of them. */
function startingState(cwd: string, { facts: { home, own }, budget }: CommandAnalyzer): State {
  return withVariable(initialState([cwd], home, budget), "PTYGATE_HOME", [own[0] ?? UNKNOWN]);
}

/** A remote login starts in the home directory. */
function directoryOf(request: PolicyRequest, facts: Facts): string {
  if (request.kind !== "open") return facts.cwd;
  return request.remote ? resolve(REMOTE_HOME, expandHome(request.cwd, ".")) : resolve(facts.cwd, request.cwd);
}

function analyzeOpen(request: OpenRequest, start: State, analysis: CommandAnalyzer, scope: Scope): void {
  // The shell, directory and variables are not part of `command`, so they have no span.
  const openScope: Scope = { ...lineScope(0), host: scope.host, nested: true, via: [...scope.via, "terminal_open"] };
  let state = start;
  analysis.mention(wordsOf(state.cwds), state, openScope);
  for (const [name, value] of Object.entries(request.env)) {
    analysis.assign(name, value, state, openScope);
    state = withVariable(state, name, [value], true);
  }
  const { command } = request;
  const usesRemoteDefault = request.remote && ["", "none"].includes(request.shell);
  const shell = usesRemoteDefault ? "sh" : request.shell;
  const isKnownShell = isShell(invocationOfArgv([shell]));
  if (!isKnownShell || !SYSTEM_SHELL.test(shell)) {
    const words = wordsOf(command === undefined || isKnownShell ? [shell] : [shell, "-c", command]);
    analysis.run({ words, assignments: [], redirects: [], state, scope: openScope });
  }
  if (command !== undefined) analysis.shell.script(command, state, { ...scope, tentative: !isKnownShell });
}

function analyzeInput(
  { submitted, reader, edited, isPartial }: InputRequest,
  state: State,
  analysis: CommandAnalyzer,
  scope: Scope,
): void {
  const { shells, clients, unknown } = interpretationOf(reader);
  const isCertainlyShell = reader.kind === "shell" || shells.length > 0;
  if (isPartial) analysis.report("too-complex", scope);
  if (isCertainlyShell && edited) analysis.report("edited", scope);
  if (submitted.trim() === "") return;

  if (isCertainlyShell || unknown)
    analysis.shell.script(submitted, state, { ...scope, tentative: !isCertainlyShell }, true);
  if (shells.length > 0) {
    const recalls = usesHistoryExpansion(submitted) || analysis.steps.some(({ program }) => program === "r");
    if (recalls) analysis.report("unknown-code", scope);
  }
  // Interactive zsh does not treat `#` as a comment by default.
  if (shells.includes("zsh") && submitted.includes("#"))
    analysis.shell.tentativeScript(submitted.replaceAll("#", "\\#"), state, scope);

  for (const { program, args } of clients) {
    analysis.steps.push(
      stepOf("typed", scope, { words: [{ text: program }, ...args.words], program, args, inputs: [submitted] }),
    );
  }
  if (unknown && !isCertainlyShell) analysis.steps.push(stepOf("typed", scope, { inputs: [submitted] }));
}

function exactUse({ path, access }: Pick<PathUse, "path" | "access">): PathUse {
  const isNot = { many: false, deep: false, unknown: false, remote: false, isNew: false };
  return { path, spelled: path, access, ...isNot, from: undefined };
}

/** Lists every step that a request could take. Throws GateError if it is too long or too deeply nested. */
export function analyzeRequest(
  request: PolicyRequest,
  given: Facts,
  pass: AnalysisPass = { isExact: false },
): CommandAnalyzer {
  const texts = textsOf(request);
  const bytes = texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
  // The kernel already limits the size of a program's arguments.
  if (bytes > MAX_COMMAND_BYTES && request.kind !== "exec")
    throw overLimit("command", `It has ${bytes} bytes, and the limit is 1 MB.`);
  const remote = remoteOf(request);
  const cwd = directoryOf(request, given);
  const facts = remote ? remoteFacts({ ...given, cwd }, remote) : given;
  const upstream = upstreamOf(request);
  const analysis = new CommandAnalyzer(facts, upstream ? MAX_COMMAND_BYTES : bytes, pass);
  const fullLine = lineScope(texts[0]?.length ?? 0);
  const scope = remote ? remoteScope(fullLine, remote) : fullLine;
  return analysis.withinBudget(scope, () => {
    const state = startingState(remote ? remoteDirectory(cwd, analysis.places) : cwd, analysis);
    if (request.kind === "run") analysis.shell.script(request.command, state, scope);
    else if (request.kind === "open") analyzeOpen(request, state, analysis, scope);
    else if (request.kind === "exec") analyzeExec(request, facts, analysis, scope);
    else if (request.kind === "input") analyzeInput(request, state, analysis, scope);
    else if (upstream) analyzeToolArguments(request.tool, upstream, analysis, state);
    else if (request.kind === "tool" && request.files)
      analysis.steps.push(stepOf("mention", scope, { paths: request.files.map(exactUse) }));
    // The other end of a serial line may not be a shell, so the text is also judged as typed input.
    if (request.kind === "run" && remote?.kind === "serial")
      analysis.steps.push(stepOf("typed", scope, { inputs: [request.command] }));
    // Host and device rules apply to everything sent there, so they need a step even if the text is not a command.
    if (remote && texts[0]?.trim() && analysis.steps.every(({ kind }) => kind === "typed"))
      analysis.mention([], state, scope);
  });
}
