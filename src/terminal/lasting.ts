// A local terminal in tmux outlives the daemon. What the next one needs is stored with its pane, and so in memory only.

import { z } from "zod";
import { atMost } from "../common/timers.js";
import type { ExitMark } from "../sandbox/plan.js";
import { exitMarkOf } from "./backends/exit-mark.js";
import { newTreeTag } from "./backends/process-tree.js";
import { inTmux } from "./backends/tmux.js";
import type { KeptPane, TmuxServer } from "./backends/tmux-server.js";
import type { Backend } from "./channel.js";
import type { Launch } from "./launch.js";
import { LiveTerminal } from "./live-terminal.js";
import { newNonce } from "./marks.js";
import { Runner } from "./runner.js";
import { startUp } from "./start-up.js";
import type { Terminal, TerminalOptions } from "./terminal.js";

const PANE_FORMAT = 1;
/** Many times the pause between a supervisor's attempts to reach a daemon. */
const SUPERVISOR_MS = 2000;

const recordSchema = z.object({
  version: z.literal(PANE_FORMAT),
  launch: z.custom<Launch>((launch) => typeof launch === "object"),
  exitNonce: z.string(),
  tag: z.string(),
  link: z.string().optional(),
  about: z.unknown(),
});

export function paneFor(
  launch: Launch,
  name: string,
  { server, session, about }: NonNullable<TerminalOptions["tmux"]>,
): { backend: Backend; exitMark: ExitMark } {
  const secrets = { exitNonce: newNonce(), tag: newTreeTag() };
  const backend = inTmux({
    server,
    session,
    name,
    folder: launch.folder,
    ...secrets,
    record: (supervisor) => ({ version: PANE_FORMAT, launch, ...secrets, link: supervisor?.folder, about }),
  });
  return { backend, exitMark: exitMarkOf(secrets.exitNonce) };
}

export interface Survivor {
  readonly pane: KeptPane;
  /** What `TerminalOptions.tmux` gave. */
  readonly about: unknown;
  join(options: TerminalOptions): Promise<Terminal>;
}

/** The terminals in the private server. One that a later release started is left alone. */
export async function survivorsIn(server: TmuxServer): Promise<Survivor[]> {
  return (await server.panes()).flatMap((pane) => {
    const { data } = recordSchema.safeParse(pane.record);
    if (!data) return [];
    const { launch, link, exitNonce, tag, about } = data;
    async function join(options: TerminalOptions): Promise<Terminal> {
      const place = { server, session: pane.session, name: options.name, folder: launch.folder, existing: pane.id };
      const runner = await Runner.resume(inTmux({ ...place, exitNonce, tag }), launch, options, link);
      const terminal = new LiveTerminal(runner, launch, options);
      await atMost(SUPERVISOR_MS, runner.started);
      await startUp(terminal, options);
      return terminal;
    }
    return [{ pane, about, join }];
  });
}
