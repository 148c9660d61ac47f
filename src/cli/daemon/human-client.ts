import type { Grant } from "../../approval/grants.js";
import type { KeyEvent } from "../../audit/maintenance-events.js";
import { GateError } from "../../common/errors.js";
import { firstLine } from "../../common/line-reader.js";
import { type Environment, locationsOf } from "../../common/locations.js";
import { connectOrStart } from "../../daemon/client/launch.js";
import { connectIfRunning, destroyIfHung } from "../../daemon/client/watchdog.js";
import type { AuditCommand } from "../../daemon/service/audit-handler.js";
import type { HumanCommand, HumanCommandHeader } from "../../daemon/sockets/human-socket.js";
import { type DaemonStatus, PROTOCOL, readReply } from "../../daemon/sockets/protocol.js";
import type { UndoReplies } from "../../daemon/sockets/undo-handler.js";
import { type DaemonSocket, tryConnectService } from "../../daemon/sockets/unix-socket.js";
import type { TokenListing } from "../../daemon/token-service.js";
import type { FreezeState } from "../../gateway/freezer.js";
import type { OperatorApprovalView } from "../../gateway/human/authorized-operator-api.js";
import type { OperatorListing } from "../../gateway/human/viewer.js";
import type { Token } from "../../identity/token-store.js";
import type { UpstreamReview } from "../../upstream/pins.js";
import { explainDaemonError } from "./missing-files.js";

type Command = Exclude<HumanCommand, AuditCommand>;
type Reply<C extends Command> = Promise<Replies[C["op"]]>;

interface Replies extends UndoReplies {
  status: DaemonStatus;
  stop: DaemonStatus;
  freeze: FreezeState;
  thaw: FreezeState | undefined;
  approvals: OperatorApprovalView[];
  watch: string[];
  view: OperatorApprovalView;
  "next-view": OperatorApprovalView | undefined;
  answer: Grant | undefined;
  console: string;
  grants: Grant[];
  revoke: Grant;
  "rotate-key": KeyEvent;
  ls: OperatorListing[];
  kill: OperatorListing;
  "give-back": OperatorListing;
  attach: { listing: OperatorListing };
  secret: undefined;
  "announce-edits": undefined;
  pins: UpstreamReview[];
  "token-create": string;
  "token-list": TokenListing[];
  "token-revoke": Token;
}

export const connectIfDaemonRuns = async (): Promise<DaemonSocket | undefined> =>
  (await tryConnectService("human")) ?? connectIfRunning(locationsOf(process.env));

export const connectOrStartDaemon = (): Promise<DaemonSocket> => connectOrStart(process.env, "human");

export async function isServiceRunning(): Promise<boolean> {
  const socket = await tryConnectService("human");
  socket?.destroy();
  return socket !== undefined;
}

const READ_ONLY_OPS = [
  "status",
  "approvals",
  "watch",
  "view",
  "next-view",
  "grants",
  "ls",
  "token-list",
  "audit",
  "changes",
  "undo-plan",
  "undo-status",
];
const MAY_TAKE_EFFECT = "This command may still take effect if the daemon continues, so check before you repeat it.";

export function sendToDaemon(
  socket: DaemonSocket,
  command: HumanCommand | (Omit<AuditCommand, "flags"> & { flags: object }),
): void {
  const header: HumanCommandHeader = { protocol: PROTOCOL, pid: process.pid, terminal: process.env.PTYGATE_TERMINAL };
  socket.write(`${JSON.stringify({ ...header, ...command })}\n`);
  destroyIfHung(socket, READ_ONLY_OPS.includes(command.op) ? undefined : MAY_TAKE_EFFECT);
}

/** For a command with a stream of replies. Leaves the socket paused after the first reply. */
export async function callDaemonStreaming<C extends Command>(socket: DaemonSocket, command: C): Reply<C> {
  sendToDaemon(socket, command);
  const line = await firstLine(socket);
  try {
    return readReply(line);
  } catch (error) {
    socket.destroy();
    throw await explainDaemonError(error, socket.locations);
  }
}

export const callDaemon = <C extends Command>(socket: DaemonSocket, command: C): Reply<C> =>
  callDaemonStreaming(socket, command).finally(() => socket.resume());

export const startAndCallDaemon = async <C extends Command>(command: C): Reply<C> =>
  callDaemon(await connectOrStartDaemon(), command);

export const notFoundWithoutDaemon = (what: string): GateError =>
  new GateError("not_found", {
    what,
    why: "No daemon is running.",
    next: "If your client sets PTYGATE_HOME, set it here too.",
  });

/** Requests live in the daemon, so there is no point in starting one to ask about them. */
export async function callAboutRequest<C extends Command & { id: string }>(command: C): Reply<C> {
  const socket = await connectIfDaemonRuns();
  if (socket) return callDaemon(socket, command);
  throw notFoundWithoutDaemon(`No request "${command.id}" waits for an answer.`);
}

/** For a command that changes files by itself, and so has no daemon to refuse it. */
export async function assertHuman({ env }: { readonly env: Environment }): Promise<void> {
  if (env.PTYGATE_TERMINAL) {
    throw new GateError("invalid", {
      what: "Nothing was changed.",
      why: "This is a terminal of ptygate's, and only a human may do that.",
      next: "Run the command in a terminal of your own.",
    });
  }
  // The variable is easily unset. A daemon refuses every command from a descendant of one of its terminals.
  const daemon = await connectIfDaemonRuns();
  if (daemon) await callDaemon(daemon, { op: "status" });
}
