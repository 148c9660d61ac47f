import { shortened } from "../common/wording.js";
import type { RunRequest } from "../policy/request.js";
import type { HeldTerminal } from "./held-terminal.js";
import { PendingInput } from "./pending-input.js";
import type { Call, Planner } from "./plan.js";
import type { Result } from "./result.js";
import type { Terminals } from "./terminals.js";
import { DEFAULT_WAIT_MS, type WaitArguments, waitOf } from "./waits.js";

export interface RunArguments extends Pick<WaitArguments, "wait_ms" | "max_bytes"> {
  readonly command: string;
  readonly terminal?: string;
}

export function planRun(call: Call, args: RunArguments, held: HeldTerminal, terminals: Terminals): Planner<RunRequest> {
  const { client, tool } = call;
  const { terminal } = held;
  return () => {
    terminals.use(client, held);
    terminal.assertReady();
    return {
      held,
      cwd: terminal.cwd,
      requests: [{ kind: "run", tool, command: args.command }],
      wait: waitOf(call, args, DEFAULT_WAIT_MS.run),
      async act(verdict, wait, recordOutcome): Promise<Result> {
        held.pendingInput = PendingInput.NONE;
        held.recording?.marker(shortened(client.mask(args.command), 200));
        const outcome = await terminal.run(verdict, wait, ({ exitCode }) => {
          held.lastUsedAt = Date.now();
          recordOutcome({ status: terminal.state === "exited" ? "exited" : "done", exit_code: exitCode });
        });
        return { ...outcome, terminal: held.id };
      },
    };
  };
}
