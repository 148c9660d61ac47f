import { z } from "zod";
import { maintenanceEvents } from "./maintenance-events.js";

const rule = z.object({ id: z.string(), decision: z.enum(["allow", "ask", "deny"]), source: z.string() });

const remote = z
  .union([
    z.object({ kind: z.literal("ssh"), host: z.string(), user: z.string().optional(), port: z.int().optional() }),
    z.object({ kind: z.literal("serial"), device: z.string() }),
  ])
  .describe("The host or device, where it is not this machine. A directory is then what the remote side reports.");

const daemonEvent = z.object({
  type: z.literal("daemon"),
  state: z.enum(["started", "stopped"]),
  version: z.string(),
  pid: z.int(),
});

const policyEvent = z.object({
  type: z.literal("policy"),
  state: z.enum(["loaded", "reloaded", "fault"]),
  principal: z.string(),
  workspace: z.string(),
  level: z.string(),
  policy: z.string().describe("Hash of the policy in force."),
  files: z.array(z.string()),
  message: z.string().optional(),
});

const decisionEvent = z.object({
  type: z.literal("decision"),
  call: z.string().describe("Ties a decision to its outcome."),
  principal: z.string(),
  tool: z.string(),
  terminal: z.string().optional(),
  workspace: z.string(),
  cwd: z.string().optional(),
  remote: remote.optional(),
  command: z.string().optional().describe("Shell text to run or to open a terminal with."),
  input: z.string().optional().describe("What was typed."),
  submitted: z.string().optional().describe("The lines that the input submits, with what was pending."),
  reader: z.string().optional().describe("Who reads the input: `shell`, `unknown` or a program's name."),
  arguments: z.record(z.string(), z.unknown()).optional().describe("The call's other arguments."),
  upstream: z
    .object({
      server: z.string(),
      aliases: z.array(z.string()),
      annotations: z.array(z.string()),
      required: z.array(z.string()),
    })
    .optional()
    .describe("For a call to an upstream server: what was known of the tool when it was judged."),
  decision: z.enum(["allow", "ask", "deny"]),
  rules: z.array(rule),
  level: z.string(),
  policy: z.string(),
  enforcement: z.array(z.enum(["text", "exec", "sandbox", "network", "tcp"])),
  approval_id: z.string().optional(),
  grant: z.string().optional(),
  approved_by: z.string().optional(),
  approved_via: z.string().optional(),
});

const execEvent = decisionEvent
  .pick({ principal: true, terminal: true, cwd: true, decision: true, rules: true, policy: true, enforcement: true })
  .extend({
    type: z.literal("exec"),
    call: z.string().describe("The call whose command started it."),
    pid: z.int(),
    parent: z.int(),
    file: z.string().describe("What the kernel loaded. For a script, that is its interpreter."),
    argv: z.array(z.string()),
    traced: z.boolean().optional().describe("A debugger traced it, so this is only what it asked for."),
    ...decisionEvent.pick({ approval_id: true, grant: true, approved_by: true, approved_via: true }).shape,
  });

const programFields = execEvent.omit({ parent: true, traced: true }).extend({
  repeats: z
    .int()
    .optional()
    .describe("This record counts that many more since the last like it, which had the same command and decision."),
});

const connectionEvent = programFields.extend({
  type: z.literal("connection"),
  host: z.string().describe("A name, an address, or `localhost` for this machine."),
  port: z.int(),
  address: z.string().optional().describe("What the name resolved to, if that decided."),
  message: z.string().optional().describe("Why it was cut off, if no rule says."),
});

const credentialEvent = programFields.extend({
  type: z.literal("credential"),
  use: z.enum(["ssh", "sign", "token"]),
  credential: z.string().optional().describe("A token's name or a signing key's fingerprint. Never a value."),
  host: z.string().optional(),
  port: z.int().optional(),
  host_key: z.string().optional().describe("The fingerprint of a host that is not in the user's known_hosts."),
});

const outcomeEvent = z.object({
  type: z.literal("outcome"),
  call: z.string(),
  principal: z.string(),
  terminal: z.string().optional(),
  status: z.string(),
  exit_code: z.int().optional(),
  duration_ms: z.number(),
  message: z.string().optional(),
});

const changeEvent = z.object({
  type: z.literal("change"),
  change: z.string().describe("Its id in `ptygate changes`. A command that runs for long may have several records."),
  call: z.string().optional().describe("The call whose command changed the files."),
  principal: z.string().optional(),
  by: z.string().optional().describe("The human who typed the command, or asked for the undo."),
  terminal: z.string().optional(),
  workspace: z.string(),
  command: z.string(),
  files: z.array(
    z.object({
      path: z.string().describe("Relative to the workspace."),
      change: z.enum(["created", "modified", "deleted"]),
      unsaved: z.string().optional().describe("Why undo cannot bring back what was there, such as `too_large`."),
    }),
  ),
  omitted: z.int().optional().describe("How many more files changed than one record lists."),
  overlaps: z
    .array(z.string())
    .optional()
    .describe("The changes of commands that ran beside it, and may have made these."),
});

const undoEvent = z.object({
  type: z.literal("undo"),
  call: z.string().describe("Ties it to the `change` record of what it then changed."),
  change: z.string().describe("The id with which the undo can itself be undone."),
  by: z.string().describe("The human. An agent's undo is a `decision` on `workspace_undo`."),
  via: z.string(),
  principal: z.string().optional().describe("Whose change is undone."),
  workspace: z.string(),
  undoes: z.array(z.string()).describe("The changes that it takes back, newest first."),
  paths: z.array(z.string()).optional().describe("Only these, relative to the workspace."),
  forced: z.int().optional().describe("How many paths it overwrites only because of `--force`."),
  planned: z.int().describe("How many paths it is to restore or delete."),
  left: z.int().describe("How many it leaves as they are."),
});

const refusalEvent = z.object({
  type: z.literal("refusal"),
  principal: z.string(),
  tool: z.string(),
  code: z.string().describe("Why the call was refused before it was judged, such as `rate_limited`."),
  message: z.string(),
});

const approvalEvent = z.object({
  type: z.literal("approval"),
  approval_id: z.string(),
  principal: z.string(),
  state: z
    .enum(["endorsed", "approved", "denied", "expired", "withdrawn"])
    .describe("`endorsed`: one person approved, and the quorum takes more."),
  by: z.string().optional(),
  via: z.string().optional().describe("`cli`, `console`, `desktop` or `client`."),
  scope: z.enum(["once", "terminal", "project", "always"]).optional(),
  grant: z.string().optional(),
  note: z.string().optional().describe("The human's words."),
  justification: z.string().optional().describe("The agent's words."),
});

const grantEvent = z.object({
  type: z.literal("grant"),
  state: z.literal("revoked"),
  grant: z.string(),
  principal: z.string(),
  by: z.string(),
});

const terminalEvent = z.object({
  type: z.literal("terminal"),
  state: z
    .enum(["opened", "ended", "left", "rejoined"])
    .describe("One that is `left` goes on in tmux, unread until it is `rejoined`."),
  remote: remote.optional(),
  session: z.string().optional().describe("Its tmux session."),
  terminal: z.string(),
  principal: z.string(),
  pid: z.int().optional(),
  exit_code: z.int().optional(),
  sandbox: z.string().optional().describe("`bubblewrap` or `landlock`."),
  shortfall: z
    .string()
    .optional()
    .describe("What the policy asks for and no enforcement stage provides in this terminal."),
  cause: z.string().optional(),
  recording: z.string().optional(),
});

const byHuman = { terminal: z.string(), principal: z.string(), by: z.string(), via: z.string() };

const inputEvent = z.object({
  type: z.literal("input"),
  call: z.string().describe("Ties it to the programs that it starts."),
  ...byHuman,
  input: z.string().describe("What a human typed."),
  submitted: z.string().optional().describe("The lines that it submits, with what was pending."),
});

const internalEvent = z.object({
  type: z.literal("internal"),
  purpose: z
    .enum(["read_variables", "placeholder", "restore_hooks"])
    .describe("`placeholder`: the shell waits on it while a command runs in another sandbox, or none."),
  terminal: z.string(),
  principal: z.string(),
  line: z.string().describe("What ptygate itself runs in the terminal's shell. It is not an agent's text."),
  shown_as: z.string().optional().describe("What the terminal shows in its place, unless that is the call's command."),
  tool: z.string().optional().describe("The tool that it is run for."),
  call: z.string().optional().describe("The call that it is run for, once that has been decided."),
});

const secretEvent = z.object({
  type: z.literal("secret"),
  approval_id: z.string(),
  ...byHuman,
  verified: z.boolean().describe("Echo was seen to be off. Otherwise only the prompt's text was."),
  programs: z.array(z.string()).describe("Those that could receive it. The value is never recorded."),
});

const holdingEvent = z.object({
  type: z.literal("holding"),
  state: z.enum([
    "detached",
    "attached",
    "offered",
    "taken_over",
    "watched",
    "unwatched",
    "keyboard_taken",
    "keyboard_returned",
    "tmux_attached",
    "tmux_detached",
  ]),
  terminal: z.string(),
  principal: z.string().describe("The terminal's owner from here on."),
  by: z.string().optional().describe("The human, or for `taken_over` the principal that had it."),
  via: z.string().optional(),
  to: z.string().optional().describe("Whom it is offered to: `human` or a principal."),
});

const upstreamEvent = z.object({
  type: z.literal("upstream"),
  state: z
    .enum(["started", "ended", "pinned", "withheld", "trusted", "released"])
    .describe("Tools are `released` when a human has trusted them, or they are as pinned again."),
  upstream: z.string(),
  principal: z.string().optional(),
  by: z.string().optional().describe("For `trusted`, which a service records: the human."),
  call: z.string().optional().describe("Ties a start to the programs that the server starts outside any call."),
  enforcement: decisionEvent.shape.enforcement.optional(),
  shortfall: terminalEvent.shape.shortfall,
  cause: z.string().optional(),
  tools: z.array(z.string()).optional().describe("The first 200, by the server's own names."),
});

/** Who may use the gate, and changes to that. */
const accessEvent = z.object({
  type: z.literal("access"),
  state: z.enum([
    "signed_in",
    "refused",
    "token_created",
    "token_revoked",
    "frozen",
    "thawed",
    "edits_announced",
    "limits_local",
    "limits_shared",
  ]),
  by: z.string().optional().describe("The person, where that is known."),
  via: z.string().optional().describe("`cli`, `console` or `http`."),
  subject: z.string().optional().describe("The user or token that it is about."),
  role: z.string().optional(),
  address: z.string().optional().describe("The network address of the caller."),
  message: z.string().optional(),
});

export const auditEvent = z.discriminatedUnion("type", [
  daemonEvent,
  policyEvent,
  decisionEvent,
  execEvent,
  connectionEvent,
  credentialEvent,
  outcomeEvent,
  changeEvent,
  undoEvent,
  refusalEvent,
  approvalEvent,
  grantEvent,
  terminalEvent,
  inputEvent,
  internalEvent,
  secretEvent,
  holdingEvent,
  upstreamEvent,
  accessEvent,
  ...maintenanceEvents,
]);

export type AuditEvent = z.infer<typeof auditEvent>;
export type AccessEvent = z.infer<typeof accessEvent>;
