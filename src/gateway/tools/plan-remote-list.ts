import { advice, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { type OpenRequest, remoteName } from "../../policy/request.js";
import { REMOTE_TMUX } from "../../terminal/backends/ssh/persistent-ssh-channel.js";
import type { Call, Planner } from "../pipeline/plan.js";
import { sessionSuffixOf } from "../registry/remote-sessions.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { Result } from "../result.js";
import type { SshArguments } from "./open-arguments.js";
import { planOpen } from "./plan-open.js";

/** The state is read from the last shell mark, which tmux keeps as the pane's path. */
const STATE = "#{?#{m/r:^[0-9A-F]+;X,#{pane_path}},exited,#{?#{m/r:^[0-9A-F]+;[PQMD],#{pane_path}},ready,running}}";
const FORMAT = `#{session_name} #{session_created} #{window_activity} ${STATE} #{pane_current_command}`;
const COMMAND = `${REMOTE_TMUX} list-sessions -F '${FORMAT}'`;
const ENTRY = /^([\w-]+) (\d{1,11}) (\d{1,11}) (exited|ready|running) (.*)$/gm;
const TIMEOUT_MS = 15_000;
const MAX_BYTES = 256 * 1024;

const timeOf = (seconds = "0"): string => new Date(Number(seconds) * 1000).toISOString();

/** Lists a principal's persistent terminals on a host. It is a login with one command, and is judged as such. */
export function planRemoteList(
  call: Call,
  { host, user, port, key_path }: SshArguments,
  terminals: TerminalRegistry,
): Planner<OpenRequest> {
  const { client, signal } = call;
  const args = { kind: "ssh", host, user, port, key_path, command: COMMAND } as const;
  const planner = planOpen(call, args, terminals);
  return () => ({
    ...planner(),
    async act(verdict, _wait, { basis, recordOutcome }): Promise<Result> {
      const { remote } = verdict.request;
      if (remote) terminals.approvedRemotes.remember(client, remote, basis);
      const managed = await terminals.open(client, verdict, { args, basis });
      const waitMs = managed.terminal.isConnecting ? 0 : TIMEOUT_MS;
      const { status, output } = await managed.terminal
        .read({ view: "new" }, { waitMs, quietMs: TIMEOUT_MS, signal, maxBytes: MAX_BYTES })
        .finally(() => terminals.close(managed, "closed"));
      if (status !== "exited") {
        throw new GateError("unavailable", {
          what: "Nothing was listed.",
          why: "The login asks for a password or about the host's key, or does not answer.",
          next: `Open a terminal there and run: ${REMOTE_TMUX} ls`,
        });
      }
      const suffix = sessionSuffixOf(client.principal);
      const own = [...output.matchAll(ENTRY)].filter(([, session]) => session?.endsWith(suffix));
      const target = remote && remoteName(remote);
      const listed = own.map(([, session = "", created, active, state, command]) => {
        const name = session.slice(0, -suffix.length);
        const times = { created_at: timeOf(created), last_used_at: timeOf(active) };
        return { terminal: name, name, kind: "ssh", target, persistent: true, state, command, ...times };
      });
      recordOutcome({ status: "done" });
      const hint = advice`${NAME.open} with that host and name, and persistent: true, joins one.`;
      return { status: "done", terminals: listed, hint };
    },
  });
}
