import type { Grant } from "../approval/grants.js";
import type { KeyEvent } from "../audit/upkeep-events.js";
import { GateError } from "../common/errors.js";
import { firstLine } from "../common/lines.js";
import { type Environment, locationsOf } from "../common/locations.js";
import type { AuditReading } from "../daemon/audit-reading.js";
import type { Caller, HumanCommand } from "../daemon/human-socket.js";
import { connectOrStart } from "../daemon/launch.js";
import { PROTOCOL, readReply, type Status } from "../daemon/protocol.js";
import { type DaemonSocket, tryService } from "../daemon/sockets.js";
import type { TokenListing } from "../daemon/token-office.js";
import { connectIfRunning, destroyIfHung } from "../daemon/watchdog.js";
import type { Frozen } from "../gateway/freezer.js";
import type { PersonalView } from "../gateway/personal-desk.js";
import type { HumanListing } from "../gateway/viewer.js";
import type { Token } from "../identity/tokens.js";
import type { Review } from "../upstream/pins.js";
import { explained } from "./missing-files.js";

type Question = Exclude<HumanCommand, AuditReading>;

interface Replies {
  status: Status;
  stop: Status;
  freeze: Frozen;
  thaw: Frozen | undefined;
  approvals: PersonalView[];
  watch: string[];
  view: PersonalView;
  "next-view": PersonalView | undefined;
  answer: Grant | undefined;
  console: string;
  grants: Grant[];
  revoke: Grant;
  "rotate-key": KeyEvent;
  ls: HumanListing[];
  kill: HumanListing;
  "give-back": HumanListing;
  attach: { listing: HumanListing };
  secret: undefined;
  pins: Review[];
  "token-create": string;
  "token-list": TokenListing[];
  "token-revoke": Token;
}

export const runningDaemon = async (): Promise<DaemonSocket | undefined> =>
  (await tryService("human")) ?? connectIfRunning(locationsOf(process.env));

export const startedDaemon = (): Promise<DaemonSocket> => connectOrStart(process.env, "human");

const READ_ONLY_OPS: readonly string[] = [
  "status",
  "approvals",
  "watch",
  "view",
  "next-view",
  "grants",
  "ls",
  "token-list",
  "audit",
];
const MAY_TAKE_EFFECT = "This command may still take effect if the daemon continues, so check before you repeat it.";

export function send(
  socket: DaemonSocket,
  command: HumanCommand | (Omit<AuditReading, "flags"> & { flags: object }),
): void {
  const caller: Caller = { protocol: PROTOCOL, pid: process.pid, terminal: process.env.PTYGATE_TERMINAL };
  socket.write(`${JSON.stringify({ ...caller, ...command })}\n`);
  destroyIfHung(socket, READ_ONLY_OPS.includes(command.op) ? undefined : MAY_TAKE_EFFECT);
}

/** For a command that goes on replying: it leaves the socket paused after the first reply. */
export async function ask<C extends Question>(socket: DaemonSocket, command: C): Promise<Replies[C["op"]]> {
  send(socket, command);
  const line = await firstLine(socket);
  try {
    return readReply(line);
  } catch (error) {
    socket.destroy();
    throw await explained(error, socket.locations);
  }
}

export const tell = <C extends Question>(socket: DaemonSocket, command: C): Promise<Replies[C["op"]]> =>
  ask(socket, command).finally(() => socket.resume());

export const notFoundWithoutDaemon = (what: string): GateError =>
  new GateError("not_found", {
    what,
    why: "No daemon is running.",
    next: "If your client sets PTYGATE_HOME, set it here too.",
  });

/** Requests live in the daemon, so there is no point in starting one to ask about them. */
export async function aboutRequest<C extends Question & { id: string }>(command: C): Promise<Replies[C["op"]]> {
  const socket = await runningDaemon();
  if (socket) return tell(socket, command);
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
  // The variable is easily unset. A daemon refuses every command that comes from under one of its terminals.
  const daemon = await runningDaemon();
  if (daemon) await tell(daemon, { op: "status" });
}
