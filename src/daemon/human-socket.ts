import type { Socket } from "node:net";
import { z } from "zod";
import { SCOPES } from "../approval/approval.js";
import { GateError } from "../common/errors.js";
import { firstLine } from "../common/lines.js";
import type { Human } from "../gateway/viewer.js";
import { localUser } from "../identity/principal.js";
import { ATTACH_MODES, serveAttachment } from "./attachment.js";
import { isInsideTerminal } from "./callers.js";
import type { Daemon } from "./daemon.js";
import { assertProtocol, errorLine, replyLine } from "./protocol.js";

const commandSchema = z.discriminatedUnion("op", [
  z.object({ op: z.enum(["status", "stop", "approvals", "watch", "grants", "rotate-key"]) }),
  z.object({ op: z.enum(["view", "revoke"]), id: z.string() }),
  z.object({ op: z.literal("ls") }),
  z.object({ op: z.literal("console"), reset: z.boolean().optional() }),
  z.object({ op: z.enum(["kill", "give-back"]), id: z.string() }),
  z.object({ op: z.literal("attach"), id: z.string(), mode: z.enum(ATTACH_MODES) }),
  z.object({ op: z.literal("secret"), id: z.string(), value: z.string() }),
  z.object({
    op: z.literal("answer"),
    id: z.string(),
    decision: z.enum(["approve", "deny"]),
    scope: z.enum(SCOPES).optional(),
    note: z.string().optional(),
  }),
]);

const callerSchema = z.object({ protocol: z.number(), pid: z.int(), terminal: z.string().optional() });

export type HumanCommand = z.infer<typeof commandSchema>;
export type Caller = z.infer<typeof callerSchema>;

async function assertOutsideTerminals(socket: Socket, caller: Caller, { gateway }: Daemon): Promise<void> {
  if (!(await isInsideTerminal(socket, caller, gateway))) return;
  throw new GateError("invalid", {
    what: "This command is for a human, and was refused.",
    why: "It was started inside an agent's terminal.",
    next: "Run it in a terminal of your own.",
  });
}

const atKeyboard = (): Human => ({ by: localUser(), via: "cli" });

function commandIn(message: unknown): HumanCommand {
  const { data } = commandSchema.safeParse(message);
  if (data) return data;
  throw new GateError("bad_config", {
    what: "The running daemon does not know this command, and may be of another ptygate release.",
    next: "End it with `ptygate stop`, which closes its terminals, and try again.",
  });
}

function answerTo(command: Exclude<HumanCommand, { op: "attach" }>, daemon: Daemon): unknown {
  const { desk } = daemon.gateway;
  switch (command.op) {
    case "status":
    case "stop":
      return daemon.status();
    case "approvals":
      return desk.views();
    case "watch":
      return desk.pendingIds();
    case "view":
      return desk.view(command.id);
    case "answer": {
      const { id, decision, scope, note } = command;
      return desk.answer(id, { decision, scope, note, ...atKeyboard() });
    }
    case "secret":
      return desk.supplySecret(command.id, command.value, atKeyboard());
    case "ls":
      return desk.terminals.list();
    case "kill":
      return desk.terminals.kill(command.id, atKeyboard());
    case "give-back":
      return desk.terminals.giveBack(command.id, atKeyboard());
    case "console":
      return daemon.console.signInUrl(command.reset);
    case "grants":
      return desk.standingGrants();
    case "rotate-key":
      return daemon.rotateAuditKey(localUser());
    case "revoke":
      return desk.revoke(command.id, localUser());
  }
}

/** One command a connection. `watch` and `attach` go on replying, and `stop` holds the connection until the daemon is gone. */
export async function serveHuman(socket: Socket, daemon: Daemon): Promise<void> {
  const line = await firstLine(socket);
  if (line === undefined) return;
  try {
    const message = JSON.parse(line);
    const caller = callerSchema.parse(message);
    // Stopping is the remedy for a mismatch, so it works across releases.
    if (message.op !== "stop") assertProtocol(caller.protocol);
    const command = commandIn(message);
    await assertOutsideTerminals(socket, caller, daemon);
    const { desk } = daemon.gateway;
    if (command.op === "attach") return serveAttachment(socket, desk.terminals, command, atKeyboard());
    socket.resume();
    if (command.op === "watch" && !socket.destroyed) {
      const unsubscribe = desk.onChange(() => socket.write(replyLine(desk.pendingIds())));
      socket.once("close", unsubscribe).write(replyLine(answerTo(command, daemon)));
      return;
    }
    socket.write(replyLine(await answerTo(command, daemon)));
    if (command.op === "stop") daemon.stop("ptygate stop");
    else socket.end();
  } catch (error) {
    socket.resume().end(errorLine(error));
  }
}
