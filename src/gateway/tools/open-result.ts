import { advice, joinMessages, NAME } from "../../common/advice.js";
import { joinSentences } from "../../common/text/format.js";
import type { TerminalOutcome, WaitOptions } from "../../terminal/terminal-types.js";
import type { Client } from "../client.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { terminalLocationOf } from "../registry/terminal-listing.js";
import { heldResult, type Result } from "../result.js";
import { terminalResultOf } from "./terminal-result.js";

/** What the level promises and this terminal does not have. */
export const confinementWarningOf = (
  { enforcement: layers }: Client,
  { spec: { profile, remote } }: ManagedTerminal,
): string | undefined => (remote ? undefined : joinSentences(layers.shortfall, ...(profile.confinement?.gaps ?? [])));

/** The request, if the shell's start-up files wait for a program that is held. */
export function startUpHoldResult(client: Client, { gate }: ManagedTerminal): Result | undefined {
  const hold = gate?.pendingHold();
  const hint = "The shell's start-up files run it. Once it is answered, make your call again.";
  return hold && { ...heldResult(hold.approval, client.mask), hint };
}

const LOGIN_PASSWORD_HINT = joinMessages(
  "The login asks for a password.",
  advice`Have a human type it, with ${NAME.secret}.`,
);
/** Most devices say nothing until they are typed to. */
const SERIAL_QUIET_MS = 500;

async function stateOf(client: Client, managed: ManagedTerminal, wait: WaitOptions): Promise<Result> {
  const { terminal } = managed;
  const { remote } = managed.spec;
  if (terminal.isConnecting) {
    const { cursor: _cursor, ...state } = await terminalResultOf(managed, wait, "reads", (until) =>
      terminal.started(until),
    );
    if (terminal.isConnecting)
      return { ...state, hint: state.status === "waiting_input" ? LOGIN_PASSWORD_HINT : state.hint };
  }
  const isAtWork = !terminal.isShell || (remote !== undefined && terminal.state !== "ready");
  if (!isAtWork) return { status: "done", ...startUpHoldResult(client, managed) };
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
  } = await terminalResultOf(managed, wait, "reads", look);
  return { ...state, hint: joinMessages(advice`${NAME.read} returns its output.`, state.rule && state.hint) };
}

/** The result of opening a terminal, also when a human had to answer on the way. */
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
