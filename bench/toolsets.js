import assert from "node:assert";
import { interleaved, median, ms, row } from "./figures.js";
import { inThrowawayHome } from "./servers.js";

const GOAL_MS = 0.2;
const SCHEDULE = { rounds: 2000, warmUp: 300 };

/** For each toolset: how it opens a shell, then a call that does not wait and the core call which that wraps. */
const CASES = {
  pty: {
    open: async (call) => ({ session_id: await call("pty_spawn", { command: "bash" }) }),
    own: ["pty_read_at", { offset: 0 }],
    core: { cursor: 0, view: "history" },
  },
  sessions: {
    open: async (call) => ({ session_id: (await call("create_local_session", {})).session_id }),
    own: ["read_output", { since_cursor: 0 }],
    core: { cursor: 0, view: "history" },
  },
  control: {
    open: async (call) => ({ session_id: (await call("open_terminal", {})).session_id }),
    own: ["get_screen_content", { content_mode: "screen" }],
    core: { view: "screen" },
  },
  tmux: {
    open: async (call) => ({ project: (await call("run_in_terminal", { command: "true" })).project }),
    own: ["get_terminal_output", {}],
    core: { view: "screen" },
  },
};

const besideCore = (toolset, { open, own: [tool, args], core: query }) =>
  inThrowawayHome(async ({ gate }) => {
    const [core, adapted] = [await gate(), await gate("--toolset", toolset)];
    const target = await open(adapted);
    // Both clients are one principal, so they read the very same terminal.
    const [{ terminal }] = (await core("terminal_list", {})).terminals;
    const contenders = [
      () => adapted(tool, { ...target, ...args }),
      () => core("terminal_read", { terminal, wait_ms: 0, ...query }),
    ];
    try {
      const [ours, floor] = (await interleaved(contenders, SCHEDULE)).map(median);
      for (const read of contenders) assert.match(JSON.stringify(await read()), /[$#] ?"/, "the prompt was not read");
      row(`${toolset}: ${tool} adds`, ours - floor, GOAL_MS, " ms", `${ms(ours)}, terminal_read ${ms(floor)}`);
    } finally {
      await core("terminal_close", { terminal });
    }
  });

export async function toolsets() {
  for (const [toolset, parts] of Object.entries(CASES)) await besideCore(toolset, parts);
}
