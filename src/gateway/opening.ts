import type { OpenRequest } from "../policy/request.js";
import type { Match } from "../policy/verdict.js";
import { cannotElevate, type Widening } from "./confiner.js";
import { cannotConfine } from "./enforcement.js";
import { type OpenArguments, openRequest, pathFor } from "./open-arguments.js";
import { openedResult } from "./opened.js";
import { logPathOf, logRequestOf, OutputLog, writablePlaceOf } from "./output-log.js";
import type { Call, Planner } from "./plan.js";
import type { Result } from "./result.js";
import type { Terminals } from "./terminals.js";
import { DEFAULT_WAIT_MS, waitOf } from "./waits.js";

export function planOpen(call: Call, args: OpenArguments, terminals: Terminals): Planner<OpenRequest> {
  const { client } = call;
  const { command, wait_ms: _waitMs, justification, token: _token, shows, ...rest } = args;
  // The human may be asked about the file alone, and must still see what writes to it.
  const details = args.log_file === undefined ? rest : { ...rest, command };
  const { confiner, knownRemotes } = terminals;
  let unconfined = false;

  /** Only a local terminal that ends with its command can have more than the sandbox gives. */
  function wideningOf(request: OpenRequest, rules: readonly Match[]): Widening | undefined {
    if (request.remote) return undefined;
    const needs = confiner.needsFor(client, request, request.cwd, rules);
    if (needs.setuid && client.layers.isGated && process.geteuid?.() !== 0) throw cannotElevate();
    return args.command === undefined ? undefined : confiner.widen(client, confiner.settingFor(client), needs);
  }

  return () => {
    if (!client.layers.canOpen) throw cannotConfine(client.layers);
    const asked = openRequest(call, args);
    terminals.assertRoom(client, args.name);
    const request = { ...asked, ...(unconfined && { unconfined }) };
    const { remote } = request;
    let widening: Widening | undefined;
    const logPath = args.log_file && logPathOf(pathFor(args.log_file, client));
    const logPlace = (): string | undefined =>
      logPath && writablePlaceOf(logPath, confiner.settingFor(client).confinement?.zones);
    return {
      // Its shell text acts in the directory asked for.
      cwd: request.cwd,
      requests: logPath ? [request, logRequestOf(call, logPath)] : [request],
      justification,
      details: Object.keys(details).length > 0 ? details : undefined,
      wait: waitOf(call, args, DEFAULT_WAIT_MS.open),
      isAnswered: remote && ((match) => knownRemotes.covers(client, remote, match)),
      prepare(rules) {
        logPlace();
        unconfined = wideningOf(asked, rules)?.placement.kind === "unconfined";
        return unconfined ? Promise.resolve() : undefined;
      },
      place(rules) {
        const setting = remote ? { isGated: false } : confiner.settingFor(client);
        widening = wideningOf(asked, rules);
        if (!widening) return confiner.inPlace(client, setting, rules);
        const variables = { start: client.keptEnv, now: { ...client.keptEnv, ...request.env } };
        const prepared = confiner.prepared(client, setting, request, request.cwd, variables);
        return { ...widening.placement, prepared };
      },
      async act(verdict, wait, { basis, recordOutcome }): Promise<Result> {
        if (remote) knownRemotes.note(client, remote, basis);
        const logFile = logPlace();
        const log = logFile ? new OutputLog(logFile, client) : undefined;
        const held = await terminals.open(client, verdict, { args, basis, widening, log }).catch((error) => {
          log?.close();
          throw error;
        });
        if (log) void held.terminal.ended.then(() => log.close());
        const { id, terminal } = held;
        if (terminal.command === undefined || terminal.isShell) recordOutcome({ status: "done", terminal: id });
        else {
          void terminal.ended.then(
            ({ exitCode, isLost }) => isLost || recordOutcome({ status: "exited", terminal: id, exit_code: exitCode }),
          );
        }
        const opened = await openedResult(client, held, wait);
        const shown =
          shows && (await terminal.read({ view: "screen" }, waitOf({ ...call, signal: wait.signal }, shows, 0)));
        const result = { ...opened, output: shown?.output ?? opened.output, log_file: logFile };
        return remote ? result : { ...result, cwd: terminal.isShell ? result.cwd : request.cwd };
      },
    };
  };
}
