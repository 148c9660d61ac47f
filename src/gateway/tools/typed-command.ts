// A typed line cannot leave its terminal's sandbox. For a toolset that can only type, a complete command that needs
// elevation is therefore planned as a run instead.
import { advice, NAME } from "../../common/advice.js";
import { type GateError, InputRefusedError } from "../../common/errors.js";
import type { InputRequest, RunRequest } from "../../policy/request.js";
import { isIncomplete } from "../../shell/syntax.js";
import type { Call, Planner } from "../pipeline/plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import { planRun, remoteUnconfinedError } from "./plan-run.js";
import { planSend, type SendArguments } from "./plan-send.js";

export interface TypedCommandArguments extends SendArguments {
  /** An approved command gets the elevation that its rule says it needs. */
  readonly may_elevate?: boolean;
  readonly unconfined?: boolean;
}

/** Ctrl+C comes first where a human has left an unfinished line. */
const ONE_LINE = /^\x03?(?<line>\P{Cc}+)(?:\r\n?|\n)$/u;

/** The command, if `typed` is one complete command and the terminal's own shell reads it. */
function commandOf(
  { typed, submitted, edited, reader }: InputRequest,
  { terminal }: ManagedTerminal,
): string | undefined {
  const line = ONE_LINE.exec(typed)?.groups?.line?.trim();
  const isAtPrompt = reader.kind === "shell" && terminal.state === "ready";
  return line && isAtPrompt && !edited && submitted.trim() === line && !isIncomplete(line) ? line : undefined;
}

const notOneCommandError = ({ name }: ManagedTerminal): GateError =>
  new InputRefusedError("invalid", name, {
    why: "unconfined requires one whole command and its Enter, typed at the empty prompt of the terminal's own shell.",
    next: advice`Wait for that prompt, or start a plain bash with ${NAME.open}.`,
  });

export function planTypedCommand(
  call: Call,
  args: TypedCommandArguments,
  target: Parameters<typeof planSend>[2],
  terminals: TerminalRegistry,
): Planner<InputRequest | RunRequest> {
  const { managed } = target;
  const typing = planSend(call, args, target, terminals);
  const runOf = (command: string): Planner<RunRequest> => planRun(call, { ...args, command }, managed, terminals);
  let running: Planner<RunRequest> | undefined;
  return () => {
    if (running) return running();
    const plan = typing();
    if (args.unconfined) {
      if (managed.spec.remote) throw remoteUnconfinedError();
      const command = commandOf(plan.requests[0], managed);
      if (command === undefined) throw notOneCommandError(managed);
      running = runOf(command);
      return running();
    }
    if (!args.may_elevate) return plan;
    return {
      ...plan,
      prepare(rules) {
        const command = commandOf(plan.requests[0], managed);
        const run = command === undefined ? undefined : runOf(command);
        // Only an elevated command has anything to prepare.
        const preparing = run?.().prepare?.(rules);
        if (preparing) running = run;
        return preparing;
      },
    };
  };
}
