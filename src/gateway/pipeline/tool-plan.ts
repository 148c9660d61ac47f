import type { ToolRequest } from "../../policy/request.js";
import type { WaitOptions } from "../../terminal/terminal-types.js";
import type { Result } from "../result.js";
import { DEFAULT_WAIT_MS, type WaitArguments, waitOf } from "../wait-arguments.js";
import type { Call, Planner, PlanTerminal } from "./plan.js";

/** A call that starts and types nothing. Rules on its tool still apply, and it is still recorded. */
export function planTool(
  call: Call,
  args: object & WaitArguments,
  managed: PlanTerminal | undefined,
  act: (wait: WaitOptions) => Result | Promise<Result>,
): Planner<ToolRequest> {
  return () => ({
    managed,
    cwd: call.client.workspace,
    requests: [{ kind: "tool", tool: call.tool }],
    details: Object.keys(args).length > 0 ? { ...args } : undefined,
    wait: waitOf(call, args, DEFAULT_WAIT_MS.read),
    act: async (_verdict, wait) => act(wait),
  });
}
