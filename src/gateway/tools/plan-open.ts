import type { OpenRequest } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import { type Elevation, sudoMustStandAlone } from "../elevation/confiner.js";
import { cannotConfine } from "../enforcement.js";
import type { Call, Planner } from "../pipeline/plan.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { Result } from "../result.js";
import { DEFAULT_WAIT_MS, waitOf } from "../wait-arguments.js";
import { type OpenArguments, openRequest, resolveClientPath } from "./open-arguments.js";
import { openResultOf } from "./open-result.js";
import { logPathOf, logRequestOf, OutputLog, writableHostPathOf } from "./output-log.js";

export function planOpen(call: Call, args: OpenArguments, terminals: TerminalRegistry): Planner<OpenRequest> {
  const { client } = call;
  const { command, wait_ms: _waitMs, justification, advance: _advance, shows, ...rest } = args;
  // The human may be asked about the log file alone, and must still see the command that writes to it.
  const details = args.log_file === undefined ? rest : { ...rest, command };
  const { confiner, approvedRemotes } = terminals;
  let unconfined = false;

  /** Only a local terminal that ends with its command can be elevated. */
  function elevationOf(request: OpenRequest, rules: readonly Match[]): Elevation | undefined {
    if (request.remote) return undefined;
    const needs = confiner.needsFor(client, request, request.cwd, rules);
    if (needs.setuid && client.enforcement.isGated && process.geteuid?.() !== 0) throw sudoMustStandAlone();
    return args.command === undefined ? undefined : confiner.elevate(client, confiner.profileFor(client), needs);
  }

  return () => {
    if (!client.enforcement.canOpen) throw cannotConfine(client.enforcement);
    const baseRequest = openRequest(call, args);
    terminals.assertRoom(client, args.name);
    const request = { ...baseRequest, ...(unconfined && { unconfined }) };
    const { remote } = request;
    let elevation: Elevation | undefined;
    const logPath = args.log_file && logPathOf(resolveClientPath(args.log_file, client));
    const writableLogPath = (): string | undefined =>
      logPath && writableHostPathOf(logPath, confiner.profileFor(client).confinement?.zones);
    return {
      // The command is judged in the directory that the terminal will start in.
      cwd: request.cwd,
      requests: logPath ? [request, logRequestOf(call, logPath)] : [request],
      justification,
      details: Object.keys(details).length > 0 ? details : undefined,
      wait: waitOf(call, args, DEFAULT_WAIT_MS.open),
      isAlreadyApproved: remote && ((match) => approvedRemotes.covers(client, remote, match)),
      prepare(rules) {
        writableLogPath();
        unconfined = elevationOf(baseRequest, rules)?.placement.kind === "unconfined";
        return unconfined ? Promise.resolve() : undefined;
      },
      placementFor(rules) {
        const profile = remote ? { isGated: false } : confiner.profileFor(client);
        elevation = elevationOf(baseRequest, rules);
        if (!elevation) return confiner.inPlacePlacement(client, profile, rules);
        const variables = { start: client.keptEnv, now: { ...client.keptEnv, ...request.env } };
        const prepared = confiner.agentSetup(client, profile, request, request.cwd, variables);
        return { ...elevation.placement, prepared };
      },
      async act(verdict, wait, { basis, recordOutcome }): Promise<Result> {
        if (remote) approvedRemotes.remember(client, remote, basis);
        const logFile = writableLogPath();
        const log = logFile ? new OutputLog(logFile, client) : undefined;
        const managed = await terminals.open(client, verdict, { args, basis, elevation, log }).catch((error) => {
          log?.close();
          throw error;
        });
        if (log) void managed.terminal.ended.then(() => log.close());
        const { id, terminal } = managed;
        if (terminal.command === undefined || terminal.isShell) recordOutcome({ status: "done", terminal: id });
        else {
          void terminal.ended.then(
            ({ exitCode, isLost }) => isLost || recordOutcome({ status: "exited", terminal: id, exit_code: exitCode }),
          );
        }
        const opened = await openResultOf(client, managed, wait);
        const screen =
          shows && (await terminal.read({ view: "screen" }, waitOf({ ...call, signal: wait.signal }, shows, 0)));
        const result = { ...opened, output: screen?.output ?? opened.output, log_file: logFile };
        return remote ? result : { ...result, cwd: terminal.isShell ? result.cwd : request.cwd };
      },
    };
  };
}
