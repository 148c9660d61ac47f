import { GateError } from "../../common/errors.js";
import { readsAsShell } from "../../policy/input-reader.js";
import type { InputRequest } from "../../policy/request.js";
import { encodeKeys } from "../../terminal/input/key-encoding.js";
import type { InputInterpretation } from "../input/pending-input.js";
import type { Call, Planner } from "../pipeline/plan.js";
import { type ManagedTerminal, settingNow } from "../registry/managed-terminal.js";
import { assertAcceptsInput } from "../registry/open-options.js";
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

/** As much as a command may hold. It also bounds the pending line. */
const MAX_INPUT_BYTES = 1024 * 1024;

/** Text, then keys, then Enter. */
export const encodeInput = ({ text = "", keys = [], enter }: SendArguments, applicationCursor: boolean): string =>
  text + encodeKeys(keys, applicationCursor) + (enter ? "\r" : "");

function assertTypable(typed: string, held: ManagedTerminal): void {
  const what = `Nothing was sent to terminal "${held.name}".`;
  if (typed === "") throw new GateError("invalid", { what, next: "Give text, keys or enter: true." });
  if (held.terminal.state === "exited") {
    const next = "Read its last output with terminal_read, or start another with terminal_open.";
    throw new GateError("invalid", { what, why: "It has ended.", next });
  }
  if (Buffer.byteLength(typed) + held.pendingInput.length > MAX_INPUT_BYTES) {
    const why = "With the line that is pending there, the input is above 1 MB.";
    throw new GateError("invalid", { what, why, next: "Send it in parts, or drop the pending line with ctrl+c." });
  }
}

export function planSend(
  call: Call,
  args: SendArguments,
  { held, password }: { held: ManagedTerminal; password: boolean },
  terminals: TerminalRegistry,
): Planner<InputRequest> {
  const { client, tool } = call;
  const { terminal, remote } = held;
  return () => {
    terminals.useForInput(client, held);
    assertAcceptsInput(held);
    const given = encodeInput(args, terminal.applicationCursor);
    assertTypable(given, held);
    terminal.assertNoHumanTyping();
    const typed = terminal.human.clearingKeys + given;
    const moment = { reader: terminal.reader(), promptCount: terminal.promptCount };
    const { readings, sent } = held.pendingInput.type(typed, moment);
    const requestOf = (reading: InputInterpretation): InputRequest => ({
      kind: "input",
      tool,
      ...(remote && { remote }),
      typed,
      ...reading,
    });
    const [first, ...others] = readings;
    return {
      managed: held,
      cwd: terminal.cwd,
      requests: [requestOf(first), ...others.map(requestOf)],
      password: password && mayBePassword(typed, moment.reader, settingNow(held).isGated, !!remote),
      wait: waitOf(call, args, DEFAULT_WAIT_MS.send),
      async act(verdict, wait, { basis, recordOutcome }): Promise<Result> {
        const before = held.pendingInput;
        held.pendingInput = sent(verdict.rules.some((match) => match.decision === "ask"));
        const { submitted, reader } = first;
        if (reader.kind === "shell") held.elsewhere = undefined;
        if (submitted && readsAsShell(reader))
          held.programs?.beginCommand(client, submitted, basis, terminal.pid, reader.kind !== "shell");
        else if (submitted) held.programs?.extendCommand(client, basis, terminal.pid);
        const result = await terminalResultOf(held, wait, "acts", (until) => terminal.type(verdict, until)).catch(
          (error) => {
            // A refusal comes before any key is written, so the line is as it was.
            if (error instanceof GateError) held.pendingInput = before;
            throw error;
          },
        );
        held.usage.typedBytes += Buffer.byteLength(typed);
        recordOutcome({ status: result.status, exit_code: result.exit_code });
        return result;
      },
    };
  };
}
