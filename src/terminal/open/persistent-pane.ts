// A local terminal in tmux outlives the daemon. What the next one needs is stored with its pane, and so in memory only.

import { z } from "zod";
import { StoredJson } from "../../common/fs/stored-json.js";
import { waitAtMost } from "../../common/timers.js";
import { exitMarkOf } from "../backends/exit-mark.js";
import { newTreeTag } from "../backends/pty/process-tree.js";
import { tmuxBackend } from "../backends/tmux/tmux-channel.js";
import type { ListedPane, TmuxServer } from "../backends/tmux/tmux-server.js";
import { ProgramRunner } from "../program-runner.js";
import { newNonce } from "../shell/marks.js";
import { Terminal } from "../terminal.js";
import type { TerminalOptions } from "../terminal-types.js";
import { awaitFirstPrompt } from "./first-prompt.js";
import type { Launch, Setup } from "./launch.js";

/** Many times the pause between a supervisor's attempts to reach a daemon. */
const SUPERVISOR_MS = 2000;

const recordSchema = z.object({
  launch: z.custom<Launch>((launch) => typeof launch === "object"),
  exitNonce: z.string(),
  tag: z.string(),
  link: z.string().optional(),
  about: z.unknown(),
});
const paneJson = new StoredJson({ version: 1, schema: recordSchema });

export function newPersistentPane(
  launch: Launch,
  name: string,
  { server, session, about }: NonNullable<TerminalOptions["tmux"]>,
): Setup {
  const secrets = { exitNonce: newNonce(), tag: newTreeTag() };
  const backend = tmuxBackend({
    server,
    session,
    name,
    folder: launch.folder,
    ...secrets,
    record: (supervisor) => paneJson.withVersion({ launch, ...secrets, link: supervisor?.folder, about }),
  });
  return { launch, backend, exitMark: exitMarkOf(secrets.exitNonce) };
}

export interface RecoveredPane {
  readonly pane: ListedPane;
  /** What was passed as `TerminalOptions.tmux.about`. */
  readonly about: unknown;
  join(options: TerminalOptions): Promise<Terminal>;
}

/** The terminals in the private server. One that a later release started is left alone. */
export async function recoveredPanesIn(server: TmuxServer): Promise<RecoveredPane[]> {
  return (await server.panes()).flatMap((pane) => {
    const data = paneJson.parse(pane.record);
    if (!data) return [];
    const { launch, link, exitNonce, tag, about } = data;
    async function join(options: TerminalOptions): Promise<Terminal> {
      const spec = { server, session: pane.session, name: options.name, folder: launch.folder, existing: pane.id };
      const runner = await ProgramRunner.resume(tmuxBackend({ ...spec, exitNonce, tag }), launch, options, link);
      const terminal = new Terminal(runner, launch, options);
      await waitAtMost(SUPERVISOR_MS, runner.started);
      await awaitFirstPrompt(terminal, options);
      return terminal;
    }
    return [{ pane, about, join }];
  });
}
