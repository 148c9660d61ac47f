import { readerName } from "../../approval/display/approval-view.js";
import { advice, NAME } from "../../common/advice.js";
import { GateError, InputRefusedError } from "../../common/errors.js";
import { readsAsShell } from "../../policy/input-interpretation.js";
import type { InputRequest } from "../../policy/request.js";
import { encodeKeys } from "../../terminal/input/key-encoding.js";
import { PASSWORD_PLACEHOLDER } from "../pipeline/decision-event.js";
import type { Call, Planner } from "../pipeline/plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { Result } from "../result.js";
import { mayBePassword } from "../secrets/password-input.js";
import { DEFAULT_WAIT_MS, type WaitArguments, waitOf } from "../wait-arguments.js";
import { terminalResultOf } from "./terminal-result.js";

export interface SendArguments extends WaitArguments {
  readonly terminal?: string;
  readonly text?: string;
  readonly keys?: readonly string[];
  readonly enter?: boolean;
}

/** The same limit as for a command. It also bounds the pending line. */
const MAX_INPUT_BYTES = 1024 * 1024;

/** Text, then keys, then Enter. */
export const encodeInput = ({ text = "", keys = [], enter }: SendArguments, applicationCursor: boolean): string =>
  text + encodeKeys(keys, applicationCursor) + (enter ? "\r" : "");

function assertTypable(typed: string, managed: ManagedTerminal): void {
  if (typed === "") throw new InputRefusedError("invalid", managed.name, { next: "Give text, keys or enter: true." });
  if (managed.terminal.state === "exited") {
    const next = advice`Read its last output with ${NAME.read}, or start another with ${NAME.open}.`;
    throw new InputRefusedError("invalid", managed.name, { why: "It has ended.", next });
  }
  if (Buffer.byteLength(typed) + managed.input.pendingLength > MAX_INPUT_BYTES) {
    const why = "With the line that is pending there, the input is above 1 MB.";
    const next = advice`Send it in parts, or drop the pending line with ${NAME.ctrlC}.`;
    throw new InputRefusedError("invalid", managed.name, { why, next });
  }
}

export function planSend(
  call: Call,
  args: SendArguments,
  { managed, password }: { managed: ManagedTerminal; password: boolean },
  terminals: TerminalRegistry,
): Planner<InputRequest> {
  const { client, tool } = call;
  const { terminal, input } = managed;
  const { remote } = managed.spec;
  return () => {
    terminals.useForInput(client, managed);
    managed.assertAcceptsInput();
    const given = encodeInput(args, terminal.applicationCursor);
    assertTypable(given, managed);
    terminal.assertNoHumanTyping();
    const typed = terminal.human.clearingKeys + given;
    const reader = terminal.reader();
    const { interpretations, commit } = input.preview(typed, reader);
    const common = { kind: "input", tool, ...(remote && { remote }), typed } as const;
    const [first, ...others] = interpretations;
    const isPassword = password && mayBePassword(typed, reader, managed.currentProfile.isGated, !!remote);
    return {
      managed,
      cwd: terminal.cwd,
      requests: [{ ...common, ...first }, ...others.map((other) => ({ ...common, ...other }))],
      password: isPassword,
      wait: waitOf(call, args, DEFAULT_WAIT_MS.send),
      async act(verdict, wait, { basis, recordOutcome }): Promise<Result> {
        const undo = commit(verdict.rules.some((match) => match.decision === "ask"));
        const { submitted, reader } = first;
        if (reader.kind === "shell") managed.setElevation(undefined);
        if (submitted && readsAsShell(reader))
          managed.gate?.beginCommand(client, submitted, basis, terminal.pid, reader.kind !== "shell");
        else if (submitted) managed.gate?.extendCommand(client, basis, terminal.pid);
        // A password continues the command that asked for it.
        if ((submitted && !isPassword) || !managed.changes?.hasForeground) {
          const text = isPassword ? PASSWORD_PLACEHOLDER : client.mask(submitted || given).trimEnd();
          const command = reader.kind === "shell" ? text : `${text} (typed to ${readerName(reader)})`;
          managed.changes?.begin(client, { command, call: basis.call, isElevated: !!managed.elevation });
        }
        const result = await terminalResultOf(managed, wait, (until) => terminal.type(verdict, until)).catch(
          (error) => {
            // A refusal comes before any key is written, so the pending line is unchanged.
            if (error instanceof GateError) undo();
            throw error;
          },
        );
        input.countTyped(typed);
        recordOutcome({ status: result.status, exit_code: result.exit_code });
        return result;
      },
    };
  };
}
