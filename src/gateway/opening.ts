import { resolve } from "node:path";
import type { OpenRequest } from "../policy/request.js";
import { cannotConfine, canOpenAt, ENFORCEMENT } from "./enforcement.js";
import type { Call, Planner } from "./plan.js";
import type { Result } from "./result.js";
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

export function planOpen(call: Call, args: OpenArguments, terminals: Terminals): Planner<OpenRequest> {
  const { client } = call;
  const { name, project, cols, rows, separate_streams: separateStreams } = args;
  const { command: _command, wait_ms: _waitMs, ...details } = args;
  return () => {
    if (!canOpenAt(client.policy.level)) throw cannotConfine();
    terminals.assertRoom(client, name);
    const request = openRequest(call, args);
    return {
      // Its shell text acts in the directory asked for.
      cwd: request.cwd,
      requests: [request],
      details: Object.keys(details).length > 0 ? details : undefined,
      wait: waitOf(call, args, DEFAULT_WAIT_MS.open),
      async act(verdict, wait, recordOutcome): Promise<Result> {
        const held = await terminals.open(client, verdict, { name, project, cols, rows, separateStreams });
        const { id, terminal } = held;
        const opened = {
          terminal: id,
          name: held.name,
          enforcement: ENFORCEMENT,
          dropped_variables: client.droppedNames.length > 0 ? client.droppedNames : undefined,
        };
        if (terminal.isShell) {
          recordOutcome({ status: "done", terminal: id });
          return { status: "done", ...opened, cwd: terminal.cwd };
        }
        void terminal.ended.then(({ exitCode }) =>
          recordOutcome({ status: "exited", terminal: id, exit_code: exitCode }),
        );
        // This view consumes nothing, so the first read still starts at the first byte.
        const { status, exit_code, prompt } = await terminal.read({ view: "tail", lines: 1 }, wait);
        return { status, ...opened, cwd: request.cwd, exit_code, prompt, hint: "terminal_read returns its output." };
      },
    };
  };
}
