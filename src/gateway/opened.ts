import { sentences } from "../common/wording.js";
import type { Outcome, Wait } from "../terminal/terminal.js";
import type { Client } from "./client.js";
import { type HeldTerminal, whereaboutsOf } from "./held-terminal.js";
import { heldResult, type Result } from "./result.js";
import { resultOf } from "./terminal-result.js";

/** What the level promises and this terminal does not have. */
export const warningOf = ({ layers }: Client, { setting, remote }: HeldTerminal): string | undefined =>
  remote ? undefined : sentences(layers.shortfall, ...(setting.confinement?.gaps ?? []));

/** The request, if the shell's start-up files wait for a program that is held. */
export function heldAtStartUp(client: Client, { programs }: HeldTerminal): Result | undefined {
  const hold = programs?.waiting();
  const hint = "The shell's start-up files run it. Once it is answered, make your call again.";
  return hold && { ...heldResult(hold.approval, client.mask), hint };
}

const AT_LOGIN = "The login asks for a password. Have a human type it, with terminal_secret.";
/** Most devices say nothing until they are typed to. */
const SILENT_LINE_MS = 500;

async function stateOf(client: Client, held: HeldTerminal, wait: Wait): Promise<Result> {
  const { terminal, remote } = held;
  if (terminal.isConnecting) {
    const { cursor: _cursor, ...state } = await resultOf(held, wait, "reads", (until) => terminal.started(until));
    if (terminal.isConnecting) return { ...state, hint: state.status === "waiting_input" ? AT_LOGIN : state.hint };
  }
  const isAtWork = !terminal.isShell || (remote !== undefined && terminal.state !== "ready");
  if (!isAtWork) return { status: "done", ...heldAtStartUp(client, held) };
  const quietMs = remote?.kind === "serial" ? SILENT_LINE_MS : undefined;
  // This view consumes nothing, so the first read still starts at the first byte.
  const look = (until: Wait): Promise<Outcome> =>
    terminal.read({ view: "tail", lines: 1 }, { ...until, quietMs: until.quietMs ?? quietMs });
  const {
    output: _output,
    cursor: _cursor,
    stderr: _stderr,
    dropped_bytes: _dropped,
    ...state
  } = await resultOf(held, wait, "reads", look);
  return { ...state, hint: sentences("terminal_read returns its output.", state.rule && state.hint) };
}

/** The result of opening a terminal, also when a human had to answer on the way. */
export async function openedResult(client: Client, held: HeldTerminal, wait: Wait): Promise<Result> {
  const { id, name, project, terminal, remote } = held;
  const { cwd } = terminal;
  const state = await stateOf(client, held, wait);
  return {
    ...state,
    terminal: id,
    name,
    project,
    ...whereaboutsOf(held),
    rejoined: terminal.isRejoined || undefined,
    cwd: client.mask(remote ? terminal.cwd : cwd) || undefined,
    enforcement: held.enforcement,
    sandbox: held.setting.confinement?.sandbox.kind,
    warning: sentences(warningOf(client, held), state.warning),
    dropped_variables: !remote && client.droppedNames.length > 0 ? client.droppedNames : undefined,
  };
}
