import type { Placement } from "../../approval/placement.js";
import { GateError } from "../../common/errors.js";
import { ellipsize } from "../../common/text/format.js";
import type { RunRequest } from "../../policy/request.js";
import { namesOfTool } from "../../policy/tool-names.js";
import type { Match } from "../../policy/verdict.js";
import type { ProgramSpec } from "../../sandbox/supervisor/launch-plan.js";
import { soleCommandOf } from "../../shell/sole-command.js";
import type { ElevatedRun, ExitStatus } from "../../terminal/terminal-types.js";
import { withoutVolatile } from "../elevation/agent-setup.js";
import { type Elevation, setuidProgram, sudoMustStandAlone } from "../elevation/confiner.js";
import type { Call, Planner } from "../pipeline/plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { Result } from "../result.js";
import { DEFAULT_WAIT_MS, type WaitArguments, waitOf } from "../wait-arguments.js";
import { terminalResultOf } from "./terminal-result.js";

export interface RunArguments extends WaitArguments {
  readonly command: string;
  readonly terminal?: string;
  readonly unconfined?: boolean;
}

type ElevatedRoute = Elevation & Pick<ElevatedRun, "argv">;

const RUN_TOOL = "terminal_run";
const SETUID: Placement = { kind: "setuid", enforcement: ["text"], extras: [], prepared: [] };

/** Runs with no shell and none of the agent's variables, so that only the setuid program itself escapes the exec gate. */
function setuidRoute(command: string): ElevatedRoute | undefined {
  const [name = "", ...args] = soleCommandOf(command) ?? [];
  const file = setuidProgram(name);
  if (file) return { isGated: false, placement: SETUID, env: {}, argv: [file, ...args] };
  // Root gains nothing from setuid, so its compound commands work under the exec gate.
  if (name === "" && process.geteuid?.() !== 0) throw sudoMustStandAlone();
  return undefined;
}

export const remoteUnconfinedError = (): GateError =>
  new GateError("invalid", {
    what: "Nothing ran.",
    why: "There is no sandbox to leave there.",
    next: "Leave out unconfined.",
  });

/** When a typing tool runs a command, the rules on `terminal_run` apply as well. */
export const runRequestsOf = (request: RunRequest): [RunRequest, ...RunRequest[]] =>
  namesOfTool(request.tool).includes(RUN_TOOL) ? [request] : [request, { ...request, tool: RUN_TOOL }];

export function planRun(
  call: Call,
  args: RunArguments,
  managed: ManagedTerminal,
  terminals: TerminalRegistry,
): Planner<RunRequest> {
  const { client, tool } = call;
  const { confiner } = terminals;
  const { terminal, gate } = managed;
  const { profile, remote } = managed.spec;
  const { command } = args;
  let unconfined = args.unconfined === true;
  if (unconfined && remote) throw remoteUnconfinedError();
  /** Read once, so that the command runs with exactly the variables that the human was shown. */
  let exported: ProgramSpec["env"] | undefined;

  function routeOf(rules: readonly Match[]): ElevatedRoute | undefined {
    if (remote) return undefined;
    const needs = confiner.needsFor(client, { kind: "run", tool, command }, terminal.cwd, rules);
    const setuid = needs.setuid && profile.isGated ? setuidRoute(command) : undefined;
    return setuid ?? confiner.elevate(client, profile, { ...needs, unconfined: needs.unconfined || unconfined });
  }

  return () => {
    terminals.useForInput(client, managed);
    managed.assertAcceptsInput();
    terminal.assertReady();
    const { cwd, startingVariables } = terminal;
    const request = {
      kind: "run",
      tool,
      command,
      ...(remote && { remote }),
      ...(unconfined && { unconfined }),
    } as const;
    let route: ElevatedRoute | undefined;
    return {
      managed,
      cwd,
      requests: runRequestsOf(request),
      wait: waitOf(call, args, DEFAULT_WAIT_MS.run),
      prepare(rules) {
        const { kind } = routeOf(rules)?.placement ?? {};
        if (!kind) return undefined;
        // Rules on leaving the sandbox also apply when the command needs that and the agent did not ask for it.
        unconfined ||= kind !== "widened";
        return terminal.exportedVariables({ tool }).then((variables) => {
          exported = withoutVolatile(gate?.withoutBrokers(variables, startingVariables) ?? variables);
          managed.changes?.afterInternalLine();
        });
      },
      placementFor(rules) {
        route = exported && routeOf(rules);
        if (!route || !exported) return confiner.inPlacePlacement(client, profile, rules);
        const variables = { start: startingVariables, now: exported };
        const prepared = route.argv ? [] : confiner.agentSetup(client, profile, request, cwd, variables);
        return { ...route.placement, prepared };
      },
      async act(verdict, wait, { recordOutcome, basis }): Promise<Result> {
        managed.input.clearPending();
        const masked = client.mask(command);
        managed.recording?.marker(ellipsize(masked, 200));
        gate?.beginCommand(client, command, basis, terminal.pid);
        managed.changes?.begin(client, { command: masked, call: basis.call, isElevated: !!route });
        managed.setElevation(route);
        const elevated = route && {
          cause: { tool, call: basis.call },
          supervision: { gate: route.isGated ? gate?.handlerFor(route) : undefined, confinement: route.confinement },
          env: route.argv ? startingVariables : { ...exported, ...route.env },
          argv: route.argv,
        };
        const onEnd = ({ exitCode }: ExitStatus): void => {
          managed.changes?.leaveForeground();
          managed.setElevation(undefined);
          managed.ownership.touch();
          recordOutcome({ status: terminal.state === "exited" ? "exited" : "done", exit_code: exitCode });
        };
        const result = await terminalResultOf(managed, wait, (until) => terminal.run(verdict, until, onEnd, elevated));
        return route ? { ...result, enforcement: route.placement.enforcement } : result;
      },
    };
  };
}
