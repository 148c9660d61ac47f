import { joinSentences } from "../../common/text/format.js";
import type { TerminalOutcome, WaitOptions } from "../../terminal/terminal-types.js";
import type { Client } from "../client.js";
import { type ManagedTerminal, terminalLocationOf } from "../registry/managed-terminal.js";
import { heldResult, type Result } from "../result.js";
import { terminalResultOf } from "./terminal-result.js";

/** What the level promises and this terminal does not have. */
export const confinementWarningOf = (
  { enforcement: layers }: Client,
  { setting, remote }: ManagedTerminal,
): string | undefined => (remote ? undefined : joinSentences(layers.shortfall, ...(setting.confinement?.gaps ?? [])));

/** The request, if the shell's start-up files wait for a program that is held. */
export function startUpHoldResult(client: Client, { programs }: ManagedTerminal): Result | undefined {
  const hold = programs?.pendingHold();
  const hint = "The shell's start-up files run it. Once it is answered, make your call again.";
  return hold && { ...heldResult(hold.approval, client.mask), hint };
}

const LOGIN_PASSWORD_HINT = "The login asks for a password. Have a human type it, with terminal_secret.";
/** Most devices say nothing until they are typed to. */
const SERIAL_QUIET_MS = 500;

async function stateOf(client: Client, held: ManagedTerminal, wait: WaitOptions): Promise<Result> {
  const { terminal, remote } = held;
  if (terminal.isConnecting) {
    const { cursor: _cursor, ...state } = await terminalResultOf(held, wait, "reads", (until) =>
      terminal.started(until),
    );
    if (terminal.isConnecting)
      return { ...state, hint: state.status === "waiting_input" ? LOGIN_PASSWORD_HINT : state.hint };
  }
  const isAtWork = !terminal.isShell || (remote !== undefined && terminal.state !== "ready");
  if (!isAtWork) return { status: "done", ...startUpHoldResult(client, held) };
  const quietMs = remote?.kind === "serial" ? SERIAL_QUIET_MS : undefined;
  // This view consumes nothing, so the first read still starts at the first byte.
  const look = (until: WaitOptions): Promise<TerminalOutcome> =>
    terminal.read({ view: "tail", lines: 1 }, { ...until, quietMs: until.quietMs ?? quietMs });
  const {
    output: _output,
    cursor: _cursor,
    stderr: _stderr,
    dropped_bytes: _dropped,
    ...state
  } = await terminalResultOf(held, wait, "reads", look);
  return { ...state, hint: joinSentences("terminal_read returns its output.", state.rule && state.hint) };
}

/** The result of opening a terminal, also when a human had to answer on the way. */
export async function openResultOf(client: Client, held: ManagedTerminal, wait: WaitOptions): Promise<Result> {
  const { id, name, project, terminal, remote } = held;
  const { cwd } = terminal;
  const state = await stateOf(client, held, wait);
  return {
    ...state,
    terminal: id,
    name,
    project,
    ...terminalLocationOf(held),
    rejoined: terminal.isRejoined || undefined,
    cwd: client.mask(remote ? terminal.cwd : cwd) || undefined,
    enforcement: held.enforcement,
    sandbox: held.setting.confinement?.sandbox.kind,
    warning: joinSentences(confinementWarningOf(client, held), state.warning),
    dropped_variables: !remote && client.droppedNames.length > 0 ? client.droppedNames : undefined,
  };
}
