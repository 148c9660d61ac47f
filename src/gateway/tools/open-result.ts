import { advice, joinMessages, NAME } from "../../common/advice.js";
import { joinSentences } from "../../common/text/format.js";
import type { WaitOptions } from "../../terminal/terminal-types.js";
import type { Client } from "../client.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { terminalLocationOf } from "../registry/terminal-listing.js";
import { heldResult, type Result } from "../result.js";
import { readResultOf, terminalResultOf } from "./terminal-result.js";

/** Names the protection that the policy's level promises and this terminal lacks. */
export const confinementWarningOf = ({ enforcement }: Client, { spec }: ManagedTerminal): string | undefined =>
  spec.remote ? undefined : joinSentences(enforcement.shortfall, ...(spec.profile.confinement?.gaps ?? []));

/** The `needs_approval` result, if the shell's start-up files are waiting for a held program. */
export function startUpHoldResult(client: Client, { gate }: ManagedTerminal): Result | undefined {
  const hold = gate?.pendingHold();
  const hint = "The shell's start-up files run it. Once it is answered, make your call again.";
  return hold && { ...heldResult(hold.approval, client.mask), hint };
}

const LOGIN_PASSWORD_HINT = joinMessages(
  "The login asks for a password.",
  advice`Have a human type it, with ${NAME.secret}.`,
);
/** Most serial devices print nothing until they get input. */
const SERIAL_QUIET_MS = 500;

async function stateOf(client: Client, managed: ManagedTerminal, wait: WaitOptions): Promise<Result> {
  const { terminal, spec } = managed;
  if (terminal.isConnecting) {
    const started = await terminalResultOf(managed, wait, (until) => terminal.started(until), true);
    const { cursor: _cursor, ...state } = started;
    if (terminal.isConnecting)
      return { ...state, hint: state.status === "waiting_input" ? LOGIN_PASSWORD_HINT : state.hint };
  }
  const isBusy = !terminal.isShell || (spec.remote !== undefined && terminal.state !== "ready");
  if (!isBusy) return { status: "done", ...startUpHoldResult(client, managed) };
  const quietMs = wait.quietMs ?? (spec.remote?.kind === "serial" ? SERIAL_QUIET_MS : undefined);
  // This view consumes nothing, so the first read still starts at the first byte.
  const tail = await readResultOf(managed, { ...wait, quietMs }, { view: "tail", lines: 1 });
  const { output: _output, cursor: _cursor, stderr: _stderr, dropped_bytes: _dropped, ...state } = tail;
  return { ...state, hint: joinMessages(advice`${NAME.read} returns its output.`, state.rule && state.hint) };
}

/** The result of opening a terminal, also after a human has answered a question during its start. */
export async function openResultOf(client: Client, managed: ManagedTerminal, wait: WaitOptions): Promise<Result> {
  const { terminal } = managed;
  const { id, name, project, remote } = managed.spec;
  const { cwd } = terminal;
  const state = await stateOf(client, managed, wait);
  return {
    ...state,
    terminal: id,
    name,
    project,
    ...terminalLocationOf(managed),
    rejoined: terminal.isRejoined || undefined,
    cwd: client.mask(remote ? terminal.cwd : cwd) || undefined,
    enforcement: managed.spec.stages,
    sandbox: managed.spec.profile.confinement?.sandbox.kind,
    warning: joinSentences(confinementWarningOf(client, managed), state.warning),
    dropped_variables: !remote && client.droppedNames.length > 0 ? client.droppedNames : undefined,
  };
}
