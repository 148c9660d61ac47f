import { resolve } from "node:path";
import type { OpenRequest } from "../policy/request.js";
import type { Match } from "../policy/verdict.js";
import type { Outcome, Wait } from "../terminal/terminal.js";
import type { Client } from "./client.js";
import { cannotElevate, type Widening } from "./confiner.js";
import { cannotConfine } from "./enforcement.js";
import type { HeldTerminal } from "./held-terminal.js";
import type { Call, Planner } from "./plan.js";
import { heldResult, type Result, sentences } from "./result.js";
import { resultOf } from "./terminal-result.js";
import type { Terminals } from "./terminals.js";
import { DEFAULT_WAIT_MS, waitOf } from "./waits.js";

export interface OpenArguments {
  readonly command?: string;
  readonly shell?: string;
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly name?: string;
  readonly project?: string;
  readonly cols?: number;
  readonly rows?: number;
  readonly separate_streams?: boolean;
  readonly wait_ms?: number;
}

export function openRequest({ client, tool }: Call, args: OpenArguments): OpenRequest {
  const cwd = resolve(
    client.workspace,
    (args.cwd ?? ".").replace(/^~(?=\/|$)/, () => client.home),
  );
  const shell = args.shell ?? client.policy.settings.terminal.shell;
  return { kind: "open", tool, command: args.command, shell, cwd, env: args.env ?? {} };
}

/** What the level promises and this terminal does not have. */
export const warningOf = ({ layers }: Client, { setting }: HeldTerminal): string | undefined =>
  sentences(layers.shortfall, ...(setting.confinement?.gaps ?? []));

/** The request, if the shell's start-up files wait for a program that is held. */
export function heldAtStartUp(client: Client, { programs }: HeldTerminal): Result | undefined {
  const hold = programs?.waiting();
  const hint = "The shell's start-up files run it. Once it is answered, make your call again.";
  return hold && { ...heldResult(hold.approval, client.mask), hint };
}

export function planOpen(call: Call, args: OpenArguments, terminals: Terminals): Planner<OpenRequest> {
  const { client } = call;
  const { name, project, cols, rows, separate_streams: separateStreams } = args;
  const { command: _command, wait_ms: _waitMs, ...details } = args;
  const { confiner } = terminals;
  let unconfined = false;

  /** Only a terminal that ends with its command can have more than the sandbox gives. */
  function wideningOf(rules: readonly Match[]): Widening | undefined {
    const request = openRequest(call, args);
    const needs = confiner.needsFor(client, request, request.cwd, rules);
    if (needs.setuid && client.layers.isGated && process.getuid?.() !== 0) throw cannotElevate();
    return args.command === undefined ? undefined : confiner.widen(client, confiner.settingFor(client), needs);
  }

  return () => {
    if (!client.layers.canOpen) throw cannotConfine(client.layers);
    terminals.assertRoom(client, name);
    const request = { ...openRequest(call, args), ...(unconfined && { unconfined }) };
    let widening: Widening | undefined;
    return {
      // Its shell text acts in the directory asked for.
      cwd: request.cwd,
      requests: [request],
      details: Object.keys(details).length > 0 ? details : undefined,
      wait: waitOf(call, args, DEFAULT_WAIT_MS.open),
      prepare(rules) {
        unconfined = wideningOf(rules)?.placement.kind === "unconfined";
        return unconfined ? Promise.resolve() : undefined;
      },
      place(rules) {
        const setting = confiner.settingFor(client);
        widening = wideningOf(rules);
        if (!widening) return confiner.inPlace(client, setting, rules);
        const variables = { start: client.keptEnv, now: { ...client.keptEnv, ...request.env } };
        const prepared = confiner.prepared(client, setting, request, request.cwd, variables);
        return { ...widening.placement, prepared };
      },
      async act(verdict, wait, { basis, recordOutcome }): Promise<Result> {
        const wish = { name, project, cols, rows, separateStreams, basis, widening };
        const held = await terminals.open(client, verdict, wish);
        const { id, terminal } = held;
        const opened = {
          terminal: id,
          name: held.name,
          enforcement: held.enforcement,
          sandbox: held.setting.confinement?.sandbox.kind,
          warning: warningOf(client, held),
          dropped_variables: client.droppedNames.length > 0 ? client.droppedNames : undefined,
        };
        if (terminal.isShell) {
          recordOutcome({ status: "done", terminal: id });
          return { status: "done", ...heldAtStartUp(client, held), ...opened, cwd: terminal.cwd };
        }
        void terminal.ended.then(({ exitCode }) =>
          recordOutcome({ status: "exited", terminal: id, exit_code: exitCode }),
        );
        // This view consumes nothing, so the first read still starts at the first byte.
        const look = (until: Wait): Promise<Outcome> => terminal.read({ view: "tail", lines: 1 }, until);
        const {
          output: _output,
          cursor: _cursor,
          stderr: _stderr,
          dropped_bytes: _dropped,
          ...state
        } = await resultOf(held, wait, "reads", look);
        return {
          ...state,
          ...opened,
          cwd: request.cwd,
          hint: sentences("terminal_read returns its output.", state.rule && state.hint),
        };
      },
    };
  };
}
