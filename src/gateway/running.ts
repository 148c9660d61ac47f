import type { Placement } from "../approval/placement.js";
import { GateError } from "../common/errors.js";
import { shortened } from "../common/wording.js";
import type { RunRequest } from "../policy/request.js";
import { namesOfTool } from "../policy/tool-names.js";
import type { Match } from "../policy/verdict.js";
import type { Program } from "../sandbox/plan.js";
import { soleCommandOf } from "../shell/sole-command.js";
import type { Elsewhere, Ending } from "../terminal/terminal.js";
import { cannotElevate, setuidProgram, type Widening } from "./confiner.js";
import type { HeldTerminal } from "./held-terminal.js";
import { PendingInput } from "./pending-input.js";
import type { Call, Planner } from "./plan.js";
import { withoutPassing } from "./prepared.js";
import type { Result } from "./result.js";
import { resultOf } from "./terminal-result.js";
import type { Terminals } from "./terminals.js";
import { assertTakesInput } from "./traits.js";
import { DEFAULT_WAIT_MS, type WaitArguments, waitOf } from "./waits.js";

export interface RunArguments extends WaitArguments {
  readonly command: string;
  readonly terminal?: string;
  readonly unconfined?: boolean;
}

type Route = Widening & Pick<Elsewhere, "argv">;

const RUN_TOOL = "terminal_run";
const SETUID: Placement = { kind: "setuid", enforcement: ["text"], extras: [], prepared: [] };

/** With no shell and none of the agent's variables, so that nothing but the program itself escapes the gate. */
function setuidRoute(command: string): Route | undefined {
  const [name = "", ...args] = soleCommandOf(command) ?? [];
  const file = setuidProgram(name);
  if (file) return { isGated: false, placement: SETUID, env: {}, argv: [file, ...args] };
  // Root gains nothing by it, so for root the gate is not in the way.
  if (name === "" && process.geteuid?.() !== 0) throw cannotElevate();
  return undefined;
}

export const noSandboxThere = (): GateError =>
  new GateError("invalid", {
    what: "Nothing ran.",
    why: "There is no sandbox to leave there.",
    next: "Leave out unconfined.",
  });

/** A tool that types and is made to run a command meets the rules on the core tool that runs one, too. */
export const runRequestsOf = (request: RunRequest): [RunRequest, ...RunRequest[]] =>
  namesOfTool(request.tool).includes(RUN_TOOL) ? [request] : [request, { ...request, tool: RUN_TOOL }];

export function planRun(call: Call, args: RunArguments, held: HeldTerminal, terminals: Terminals): Planner<RunRequest> {
  const { client, tool } = call;
  const { terminal, setting, remote } = held;
  const { command } = args;
  let unconfined = args.unconfined === true;
  if (unconfined && remote) throw noSandboxThere();
  /** Read once, so that the command runs with the very variables that the human was shown. */
  let exported: Program["env"] | undefined;

  function routeOf(rules: readonly Match[]): Route | undefined {
    if (remote) return undefined;
    const needs = terminals.confiner.needsFor(client, { kind: "run", tool, command }, terminal.cwd, rules);
    const elevated = needs.setuid && setting.isGated ? setuidRoute(command) : undefined;
    return (
      elevated ?? terminals.confiner.widen(client, setting, { ...needs, unconfined: needs.unconfined || unconfined })
    );
  }

  return () => {
    terminals.takeKeyboard(client, held);
    assertTakesInput(held);
    terminal.assertReady();
    const { cwd, startingVariables } = terminal;
    const request: RunRequest = {
      kind: "run",
      tool,
      command,
      ...(remote && { remote }),
      ...(unconfined && { unconfined }),
    };
    let route: Route | undefined;
    return {
      held,
      cwd,
      requests: runRequestsOf(request),
      wait: waitOf(call, args, DEFAULT_WAIT_MS.run),
      prepare(rules) {
        const { kind } = routeOf(rules)?.placement ?? {};
        if (!kind) return undefined;
        // Rules on leaving the sandbox hold also where it is the command that needs to.
        unconfined ||= kind !== "widened";
        return terminal.exportedVariables({ tool }).then((variables) => {
          exported = withoutPassing(variables);
        });
      },
      place(rules) {
        route = exported && routeOf(rules);
        if (!route || !exported) return terminals.confiner.inPlace(client, setting, rules);
        const variables = { start: startingVariables, now: exported };
        const prepared = route.argv ? [] : terminals.confiner.prepared(client, setting, request, cwd, variables);
        return { ...route.placement, prepared };
      },
      async act(verdict, wait, { recordOutcome, basis }): Promise<Result> {
        held.pendingInput = PendingInput.NONE;
        held.recording?.marker(shortened(client.mask(command), 200));
        held.programs?.begin(client, command, basis, terminal.pid);
        held.elsewhere = route;
        const elsewhere = route && {
          cause: { tool, call: basis.call },
          supervision: {
            gate: route.isGated ? held.programs?.gateFor(route) : undefined,
            confinement: route.confinement,
          },
          env: route.argv ? startingVariables : { ...exported, ...route.env },
          argv: route.argv,
        };
        const onEnd = ({ exitCode }: Ending): void => {
          held.elsewhere = undefined;
          held.lastUsedAt = Date.now();
          recordOutcome({ status: terminal.state === "exited" ? "exited" : "done", exit_code: exitCode });
        };
        const result = await resultOf(held, wait, "acts", (until) => terminal.run(verdict, until, onEnd, elsewhere));
        return route ? { ...result, enforcement: route.placement.enforcement } : result;
      },
    };
  };
}
