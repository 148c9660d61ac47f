import type { Socket } from "node:net";
import { z } from "zod";
import { APPROVAL_SCOPES } from "../../approval/approval-request.js";
import { GateError } from "../../common/errors.js";
import { diagnose } from "../../gateway/diagnosis.js";
import { AuthorizedOperatorApi, type OperatorApprovalView } from "../../gateway/human/authorized-operator-api.js";
import { assertMay } from "../../identity/roles.js";
import { PATH_MAX } from "../../shell/limits.js";
import { auditCommandSchema, serveAuditCommand } from "../service/audit-handler.js";
import { pinsCommandSchema, runPinsCommand } from "../service/pins-handler.js";
import { tokenRequestSchema } from "../token-service.js";
import { ATTACH_MODES, Attachment } from "./attachment.js";
import { assertProtocol, errorLine, releaseMismatch, replyLine } from "./protocol.js";
import type { SocketContext } from "./socket-context.js";
import { isUndoCommand, runUndoCommand, type UndoCommand, undoCommandSchema } from "./undo-handler.js";

const MAX_NOTE_CHARS = 500;
const MAX_ANNOUNCED_EDITS = 20;

const commandSchema = z.discriminatedUnion("op", [
  z.object({ op: z.enum(["status", "stop", "approvals", "grants", "rotate-key", "thaw", "ls", "token-list"]) }),
  z.object({ op: z.literal("watch") }),
  z.object({ op: z.literal("freeze"), note: z.string().optional() }),
  z.object({ op: z.literal("revoke"), id: z.string() }),
  // With `isListing`, a later answer without `seen` is assumed to refer to this view.
  z.object({ op: z.literal("view"), id: z.string(), isListing: z.boolean().optional() }),
  z.object({ op: z.literal("next-view"), id: z.string(), isListing: z.boolean().optional(), after: z.int() }),
  z.object({
    op: z.literal("announce-edits"),
    edits: z
      .array(z.object({ path: z.string().max(PATH_MAX), sha256: z.hash("sha256").optional() }))
      .max(MAX_ANNOUNCED_EDITS),
  }),
  auditCommandSchema,
  pinsCommandSchema,
  undoCommandSchema,
  tokenRequestSchema.extend({ op: z.literal("token-create") }),
  z.object({ op: z.literal("token-revoke"), name: z.string() }),
  z.object({ op: z.literal("console"), reset: z.boolean().optional() }),
  z.object({ op: z.enum(["kill", "give-back"]), id: z.string() }),
  z.object({ op: z.literal("attach"), id: z.string(), mode: z.enum(ATTACH_MODES) }),
  z.object({ op: z.literal("secret"), id: z.string(), value: z.string() }),
  z.object({
    op: z.literal("answer"),
    id: z.string(),
    decision: z.enum(["approve", "deny"]),
    scope: z.enum(APPROVAL_SCOPES).optional(),
    note: z.string().optional(),
    seen: z.int().optional(),
  }),
]);

const headerSchema = z.object({ protocol: z.number(), pid: z.int(), terminal: z.string().optional() });

export type HumanCommand = z.infer<typeof commandSchema>;
export type HumanCommandHeader = z.infer<typeof headerSchema>;

const insideTerminal = (): GateError =>
  new GateError("invalid", {
    what: "This command is for a human, and was refused.",
    why: "It was started inside an agent's terminal.",
    next: "Run it in a terminal of your own.",
  });

function parseCommand(message: unknown): HumanCommand {
  const { data } = commandSchema.safeParse(message);
  if (data) return data;
  throw releaseMismatch("The running daemon does not know this command, and may be of another ptygate release.");
}

async function viewFor(
  command: Extract<HumanCommand, { op: "view" | "next-view" }>,
  operator: AuthorizedOperatorApi,
  socket: Socket,
): Promise<OperatorApprovalView | undefined> {
  const disconnected = new AbortController();
  socket.once("close", () => disconnected.abort());
  const view = await (command.op === "view"
    ? operator.view(command.id)
    : operator.nextView(command.id, command.after, disconnected.signal));
  if (view && command.isListing) operator.noteListed(view);
  return view;
}

function runCommand(
  command: Exclude<HumanCommand, { op: "attach" | "audit" | "watch" | "announce-edits" | UndoCommand["op"] }>,
  operator: AuthorizedOperatorApi,
  daemon: SocketContext,
  socket: Socket,
): unknown {
  const { person } = operator;
  const human = { by: person.name, via: "cli" } as const;
  switch (command.op) {
    case "stop":
      assertMay(person, "administer");
      return daemon.status(person);
    case "status":
      return daemon.status(person);
    case "approvals":
      return operator.views();
    case "view":
    case "next-view":
      return viewFor(command, operator, socket);
    case "answer": {
      const { id, decision, scope, note, seen } = command;
      return operator.answer(id, { decision, scope, note }, seen);
    }
    case "secret":
      return operator.supplySecret(command.id, command.value);
    case "ls":
      return operator.terminals.list();
    case "kill":
      return operator.terminals.kill(command.id, human);
    case "give-back":
      return operator.terminals.returnKeyboard(command.id, human);
    case "console":
      return daemon.console.signInUrl(person, command.reset);
    case "grants":
      return operator.standingGrants();
    case "rotate-key":
      assertMay(person, "administer");
      return daemon.audit.rotateKey(person.name);
    case "revoke":
      return operator.revoke(command.id);
    case "freeze":
      return operator.freeze(command.note?.slice(0, MAX_NOTE_CHARS));
    case "token-create":
      return daemon.tokens.create(person, command);
    case "token-list":
      return daemon.tokens.list(person);
    case "token-revoke":
      return daemon.tokens.revoke(person, command.name);
    case "pins":
      return runPinsCommand(command, person, daemon.gateway);
    case "thaw":
      return operator.thaw();
  }
}

/** Sends only changes, so that nobody learns when another person's request comes and goes. */
function serveWatch(socket: Socket, operator: AuthorizedOperatorApi, { gateway, watchers }: SocketContext): void {
  let sent = "";
  const send = (): void => {
    const line = replyLine(operator.pendingIds());
    if (line !== sent) socket.write(line);
    sent = line;
  };
  watchers.add(socket);
  socket.once("close", gateway.operatorApi.onChange(send)).once("close", () => watchers.delete(socket));
  send();
}

/** One command per connection. `watch` and `attach` keep replying, and `stop` stays open until the daemon exits. */
export async function serveHuman(socket: Socket, daemon: SocketContext): Promise<void> {
  const line = await daemon.connections.readFirstLine(socket);
  if (line === undefined) return;
  try {
    const message = JSON.parse(line);
    const header = headerSchema.parse(message);
    // Stopping is the fix for a protocol mismatch, so it works across releases.
    if (message.op !== "stop") assertProtocol(header.protocol);
    const command = parseCommand(message);
    const { person, account } =
      (await daemon.connections.identify(socket, () => daemon.authenticator.identifyPeer(socket, header))) ?? {};
    // The sender gave up while the daemon was hung.
    if (socket.destroyed) return;
    if (!person) throw insideTerminal();
    const operator = new AuthorizedOperatorApi(daemon.gateway.operatorApi, person, "cli");
    if (command.op === "attach") {
      if (command.mode !== "watch") operator.terminals.assertMayType(command.id);
      const human = { by: person.name, via: "cli" } as const;
      return new Attachment(socket, command.mode, (view) => operator.terminals.watch(command.id, human, view)).start();
    }
    socket.resume();
    if (command.op === "audit") return await serveAuditCommand(socket, command, person);
    if (command.op === "watch") return serveWatch(socket, operator, daemon);
    if (command.op === "announce-edits") {
      const message = command.edits.map(({ path, sha256 = "deleted" }) => `${path} (${sha256})`).join(", ");
      daemon.audit.append({ type: "access", state: "edits_announced", by: person.name, via: "cli", message });
      daemon.gateway.trackers.announceEdits(account, command.edits);
      return void socket.end(replyLine(undefined));
    }
    if (isUndoCommand(command))
      return void socket.end(replyLine(await runUndoCommand(command, person, account, daemon)));
    if (["status", "token-create"].includes(command.op)) await daemon.network.applySettings();
    socket.write(replyLine(await runCommand(command, operator, daemon, socket)));
    if (command.op === "stop") daemon.stop("ptygate stop");
    else socket.end();
  } catch (error) {
    socket.resume().end(errorLine(diagnose(error)));
  }
}
