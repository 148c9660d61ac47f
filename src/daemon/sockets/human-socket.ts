import type { Socket } from "node:net";
import { z } from "zod";
import { APPROVAL_SCOPES } from "../../approval/approval.js";
import { GateError } from "../../common/errors.js";
import { diagnose } from "../../gateway/diagnosis.js";
import type { AuthorizedOperatorApi, OperatorApprovalView } from "../../gateway/human/authorized-operator-api.js";
import { assertMay } from "../../identity/roles.js";
import type { Daemon } from "../daemon.js";
import { auditCommandSchema, serveAuditCommand } from "../service/audit-command.js";
import { pinsCommandSchema, runPinsCommand } from "../service/pins-command.js";
import { tokenRequestSchema } from "../token-service.js";
import { ATTACH_MODES, serveAttachment } from "./attachment.js";
import { assertProtocol, errorLine, replyLine } from "./protocol.js";

const MAX_NOTE_CHARS = 500;

const commandSchema = z.discriminatedUnion("op", [
  z.object({ op: z.enum(["status", "stop", "approvals", "watch", "grants", "rotate-key", "thaw"]) }),
  z.object({ op: z.literal("freeze"), note: z.string().optional() }),
  z.object({ op: z.literal("revoke"), id: z.string() }),
  // With `isListing`, a later answer that names no `seen` is taken to be for this view.
  z.object({ op: z.literal("view"), id: z.string(), isListing: z.boolean().optional() }),
  z.object({ op: z.literal("next-view"), id: z.string(), isListing: z.boolean().optional(), after: z.int() }),
  z.object({ op: z.literal("ls") }),
  auditCommandSchema,
  pinsCommandSchema,
  tokenRequestSchema.extend({ op: z.literal("token-create") }),
  z.object({ op: z.literal("token-list") }),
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
  throw new GateError("bad_config", {
    what: "The running daemon does not know this command, and may be of another ptygate release.",
    next: "End it with `ptygate stop`, which closes its terminals, and try again.",
  });
}

async function viewFor(
  command: Extract<HumanCommand, { op: "view" | "next-view" }>,
  desk: AuthorizedOperatorApi,
  socket: Socket,
): Promise<OperatorApprovalView | undefined> {
  const left = new AbortController();
  socket.once("close", () => left.abort());
  const view = await (command.op === "view"
    ? desk.view(command.id)
    : desk.nextView(command.id, command.after, left.signal));
  if (view && command.isListing) desk.noteListed(view);
  return view;
}

function runCommand(
  command: Exclude<HumanCommand, { op: "attach" | "audit" }>,
  desk: AuthorizedOperatorApi,
  daemon: Daemon,
  socket: Socket,
): unknown {
  const { person } = desk;
  const human = { by: person.name, via: "cli" } as const;
  switch (command.op) {
    case "stop":
      assertMay(person, "administer");
      return daemon.status(person);
    case "status":
      return daemon.status(person);
    case "approvals":
      return desk.views();
    case "watch":
      return desk.pendingIds();
    case "view":
    case "next-view":
      return viewFor(command, desk, socket);
    case "answer": {
      const { id, decision, scope, note, seen } = command;
      return desk.answer(id, { decision, scope, note }, seen);
    }
    case "secret":
      return desk.supplySecret(command.id, command.value);
    case "ls":
      return desk.terminals.list();
    case "kill":
      return desk.terminals.kill(command.id, human);
    case "give-back":
      return desk.terminals.returnKeyboard(command.id, human);
    case "console":
      return daemon.console.signInUrl(person, command.reset);
    case "grants":
      return desk.standingGrants();
    case "rotate-key":
      assertMay(person, "administer");
      return daemon.rotateAuditKey(person.name);
    case "revoke":
      return desk.revoke(command.id);
    case "freeze":
      return desk.freeze(command.note?.slice(0, MAX_NOTE_CHARS));
    case "token-create":
      return daemon.tokens.create(person, command);
    case "token-list":
      return daemon.tokens.list(person);
    case "token-revoke":
      return daemon.tokens.revoke(person, command.name);
    case "pins":
      return runPinsCommand(command, person, daemon);
    case "thaw":
      return desk.thaw();
  }
}

/** Only news goes out, so that nobody hears when another's request comes and goes. */
function serveWatch(socket: Socket, desk: AuthorizedOperatorApi, { gateway, watchers }: Daemon): void {
  let sent = "";
  const send = (): void => {
    const line = replyLine(desk.pendingIds());
    if (line !== sent) socket.write(line);
    sent = line;
  };
  watchers.add(socket);
  socket.once("close", gateway.operatorApi.onChange(send)).once("close", () => watchers.delete(socket));
  send();
}

/** One command a connection. `watch` and `attach` go on replying, and `stop` holds the connection until the daemon is gone. */
export async function serveHuman(socket: Socket, daemon: Daemon): Promise<void> {
  const line = await daemon.connections.readFirstLine(socket);
  if (line === undefined) return;
  try {
    const message = JSON.parse(line);
    const caller = headerSchema.parse(message);
    // Stopping is the remedy for a mismatch, so it works across releases.
    if (message.op !== "stop") assertProtocol(caller.protocol);
    const command = parseCommand(message);
    const { person } =
      (await daemon.connections.identify(socket, () => daemon.authenticator.identifyPeer(socket, caller))) ?? {};
    // Its sender gave up while the daemon was hung.
    if (socket.destroyed) return;
    if (!person) throw insideTerminal();
    const desk = daemon.gateway.operatorApi.authorize(person, "cli");
    if (command.op === "attach") {
      if (command.mode !== "watch") desk.terminals.assertMayType(command.id);
      return serveAttachment(socket, desk.terminals, command, { by: person.name, via: "cli" });
    }
    socket.resume();
    if (command.op === "audit") return await serveAuditCommand(socket, command, person);
    if (command.op === "watch" && !socket.destroyed) return serveWatch(socket, desk, daemon);
    if (["status", "token-create"].includes(command.op)) await daemon.network.applySettings();
    socket.write(replyLine(await runCommand(command, desk, daemon, socket)));
    if (command.op === "stop") daemon.stop("ptygate stop");
    else socket.end();
  } catch (error) {
    socket.resume().end(errorLine(diagnose(error)));
  }
}
