// The tools of GrigoriLab's mcp-tmux-server.
import { basename } from "node:path";
import { z } from "zod";
import { GateError } from "../../../common/errors.js";
import type { TerminalDetails } from "../../../gateway/registry/terminal-details.js";
import { CAUSE, type Result } from "../../../gateway/result.js";
import { resolveClientPath } from "../../../gateway/tools/open-arguments.js";
import type { Toolset } from "../../tool.js";
import { command, label, MEGABYTE, path, unconfined } from "../arguments.js";
import { Adapter, type PlanContext } from "../compat/adapter.js";
import { asCommand, peekAtPrompt, REPORTING_DROPS } from "../compat/conversions.js";
import { type Shape, type Step, step } from "../compat/step.js";

const SIZE = { cols: 200, rows: 50 } as const;
const MAX_NAME_CHARS = 64;
const MAX_SESSION_CHARS = 20;
/** Long enough that a quick command's output is there for the next call. */
const BRIEFLY = peekAtPrompt(200);
const START_UP_MS = 15_000;

const SPECIAL_KEYS = ["C-c", "C-d", "C-z", "C-l", "Escape"];
const KEY_NAME =
  /^(?:(?:[CMS]-){1,3}[!-~]|(?:[CMS]-){0,3}(?:Enter|Escape|B?Tab|B?Space|Up|Down|Left|Right|Home|End|[ID]C|Insert|Delete|[NP]Page|Page(?:Up|Down)|Pg(?:Up|Dn)|F(?:[1-9]|1[0-2])))$/;

class NoSuchTaskError extends GateError {}

function errorTypeOf({ code, fault, [CAUSE]: cause }: Result, hasProject: boolean): string {
  if (fault === "missing_program") return "tmux_not_installed";
  if (code !== "not_found" || !hasProject) return "unknown";
  return cause instanceof NoSuchTaskError ? "pane_not_found" : "session_not_found";
}

const adapter = new Adapter({
  vocabulary: {
    run: "run_in_terminal",
    open: "run_in_terminal",
    send: "send_input",
    read: "get_terminal_output",
    list: "list_sessions",
    close: "kill_task",
    runAgainWith: "run it again with run_in_terminal or send_input and",
    cwd: "working_directory",
    ctrlC: "C-c",
  },
  hasSuccess: true,
  failure(error, _tool, { project }) {
    const error_type = errorTypeOf(error, project !== undefined);
    return { value: { success: false, project, error: error.message, error_type }, isError: error_type === "unknown" };
  },
});

const sessionNameOf = (project: string): string =>
  `claude-${project
    .toLowerCase()
    .replace(/[.:/\\\s-]+/g, "-")
    .replace(/^-|-$/g, "")
    .slice(0, MAX_SESSION_CHARS)}`;

/** Terminal names are unique per principal, but task names only per project. */
const terminalNameOf = (project: string, task: string): string => `${project}/${task}`;

const taskNameOf = ({ name, project }: TerminalDetails): string =>
  name.startsWith(`${project}/`) ? name.slice(`${project}/`.length) : name;

const successIn = (task: TerminalDetails): object => ({
  success: true,
  project: task.project,
  task_name: taskNameOf(task),
});

const asName = (text: string): string => text.replace(/\p{C}/gu, "").slice(0, MAX_NAME_CHARS);

const tasksOf = (context: PlanContext, only?: string): TerminalDetails[] =>
  context.ownTerminals(only).filter(({ backend, project }) => backend === "tmux" && project !== undefined);

/** With no `task_name`, the newest. */
function taskOf(
  context: PlanContext,
  { project, task_name }: { project: string; task_name?: string },
): TerminalDetails {
  const tasks = tasksOf(context, project);
  const task = tasks.findLast((one) => task_name === undefined || taskNameOf(one) === task_name);
  if (task) return task;
  const next = "list_sessions shows your projects and their tasks.";
  if (tasks.length === 0) throw new GateError("not_found", { what: `Project "${project}" has no session.`, next });
  throw new NoSuchTaskError("not_found", { what: `There is no task "${task_name}" in project "${project}".`, next });
}

const taskName = z
  .string()
  .min(1)
  .max(2 * MAX_NAME_CHARS);
const inTask = z.strictObject({ project: label, task_name: taskName.describe("Default: the newest task.").optional() });

const run = adapter.tool({
  name: "run_in_terminal",
  description: "Start a command as a task in a project's tmux session, without waiting for it. Its shell stays.",
  input: z.strictObject({
    command: command.refine((text) => text.trim() !== "", "It is empty"),
    project: label.describe("Default: the name of working_directory.").optional(),
    task_name: label.describe("Default: the command's first word.").optional(),
    working_directory: path.optional(),
    unconfined,
  }),
  plan({ command, working_directory, unconfined, ...args }, context) {
    const { client } = context;
    const directory = working_directory ? basename(resolveClientPath(working_directory, client)) : "";
    const project = args.project ?? (asName(directory) || "default");
    const task = args.task_name ?? (asName(client.mask(command.trim().split(/\s/, 1)[0] ?? "")) || "task");
    const cwd = working_directory ?? tasksOf(context, project)[0]?.options.cwd;
    const name = terminalNameOf(project, task);
    const shell = { ...SIZE, backend: "tmux", name, project, session: sessionNameOf(project), cwd } as const;
    const started = (details: TerminalDetails): object => {
      const { session: session_name, pane: pane_id, attach_command } = details;
      const task_name = taskNameOf(details);
      const renamed = task_name === task ? "" : ` The name "${task}" is taken.`;
      const message = `Started task "${task_name}".${renamed} To watch it: ${attach_command}`;
      const fields = { project, session_name, task_name, pane_id, command: client.mask(command), attach_command };
      return { success: true, ...fields, message };
    };
    const start = (): Step => {
      // If the hold is in the shell's start-up files, the command must still be run after the approval.
      let isStartingUp = false;
      const shape: Shape = ({ terminal = "" }) => (isStartingUp ? start() : started(context.details(terminal)));
      return step("runTask", { command, shell, unconfined, ...BRIEFLY }, shape, {
        stopped({ before_command }) {
          isStartingUp ||= before_command === true;
          return {};
        },
        get afterwards() {
          return isStartingUp ? peekAtPrompt(START_UP_MS) : BRIEFLY;
        },
      });
    };
    return start();
  },
});

const getOutput = adapter.tool({
  name: "get_terminal_output",
  description: "Read the last lines of a task's screen.",
  isReadOnly: true,
  input: inTask.extend({
    lines: z.int().min(1).max(10_000).default(100),
    include_history: z.boolean().describe("Add that many lines of scrollback.").default(false),
  }),
  plan({ lines, include_history, ...args }, context) {
    const task = taskOf(context, args);
    const query = include_history
      ? ({ view: "tail", lines: lines + task.rows } as const)
      : ({ view: "screen", lines } as const);
    const shape: Shape = ({ output = "" }) => ({
      ...successIn(task),
      output,
      lines_captured: output === "" ? 0 : output.split("\n").length,
    });
    const literal = { until: "now", ...query } as const;
    return step("read", { terminal: task.terminal, max_bytes: MEGABYTE, literal }, shape, REPORTING_DROPS);
  },
});

const sendInput = adapter.tool({
  name: "send_input",
  description: "Type into a task. A text that is one tmux key name, such as C-c or Up, is that key.",
  input: inTask.extend({ text: z.string(), press_enter: z.boolean().default(true), unconfined }),
  plan({ text, press_enter, unconfined, ...args }, context) {
    const task = taskOf(context, args);
    const isSpecial = SPECIAL_KEYS.includes(text);
    const typing = { ...(KEY_NAME.test(text) ? { keys: [text] } : { text }), enter: press_enter && !isSpecial };
    return step("send", { terminal: task.terminal, ...typing, ...asCommand(unconfined), ...BRIEFLY }, () => ({
      ...successIn(task),
      sent: context.client.mask(text),
      ...(isSpecial ? { type: "special_key" } : { pressed_enter: press_enter }),
    }));
  },
});

const paneOf = (task: TerminalDetails): object => ({
  task_name: taskNameOf(task),
  command: task.last_command ?? task.options.command,
  pane_id: task.pane,
});

const list = adapter.tool({
  name: "list_sessions",
  description: "List your projects' sessions and their tasks.",
  isReadOnly: true,
  input: z.strictObject({}),
  plan: (_args, context) =>
    step("list", {}, () => {
      const live = tasksOf(context).filter(({ is_alive }) => is_alive);
      const firsts = live.filter((task) => task === live.find(({ project }) => project === task.project));
      const sessions = firsts.map(({ session, project, options, attach_command }) => ({
        name: session,
        project,
        working_directory: options.cwd,
        attach_command,
        panes: live.filter((task) => task.project === project).map(paneOf),
      }));
      return { success: true, count: sessions.length, sessions };
    }),
});

const killSession = adapter.tool({
  name: "kill_session",
  description: "End every task of a project.",
  input: z.strictObject({ project: label }),
  plan({ project }, context) {
    const { session: session_name } = taskOf(context, { project });
    const message = `Session "${session_name}" was killed.`;
    return step("closeTerminals", { project }, () => ({ success: true, project, session_name, message }));
  },
});

const killTask = adapter.tool({
  name: "kill_task",
  description: "End one task, with every process in it.",
  input: z.strictObject({ project: label, task_name: taskName }),
  plan(args, context) {
    const killed = { success: true, ...args, message: `Task "${args.task_name}" was killed.` };
    return step("closeTerminals", { terminal: taskOf(context, args).terminal }, () => killed);
  },
});

const tools = [run, getOutput, sendInput, list, killSession, killTask];

export const tmux: Toolset = adapter.toolset(
  "Tasks in tmux, behind a policy gate. Start one with run_in_terminal.",
  tools,
);
