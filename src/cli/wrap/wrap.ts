import { constants } from "node:os";
import { GateError, messageOf, tryOrUndefined } from "../../common/errors.js";
import { onLines } from "../../common/line-reader.js";
import { printable } from "../../common/text/printable.js";
import { destroyIfHung } from "../../daemon/client/watchdog.js";
import { readReply } from "../../daemon/sockets/protocol.js";
import type { DaemonSocket } from "../../daemon/sockets/unix-socket.js";
import type { WrapEvent, WrapExit, WrapStart } from "../../gateway/wrap/protocol.js";
import { helloOf } from "../client-flags.js";
import { connectAsAgent } from "../relay/agent-connection.js";
import { openAgentStdio, startsInForeground } from "./agent-stdio.js";
import { Job, type JobEnd } from "./job.js";
import { JobControl, OWN_GROUP } from "./job-control.js";
import type { RequestPrompter } from "./prompt/request-prompter.js";
import { system, writeFully } from "./system-calls.js";
import type { WrapArguments } from "./wrap-arguments.js";

/** As for env(1), which leaves the lower codes to the program. */
const EXIT_WRAP_FAILED = 125;
const EXIT_NOT_FOUND = 127;
/** The newest are kept until the agent has ended. */
const MAX_NOTICES = 100;
/** The prompt's code is loaded after the start, but before an upgrade can replace its files. */
const PRELOAD_MS = 1000;

/** Not through `process.stderr`, which may still be writing when this process exits. */
const say = (text: string): void => writeFully(2, `ptygate: ${text.split("\n").map(printable).join("\n")}\n`);

/** What the daemon has said since its welcome. */
class DaemonEvents {
  readonly notices: string[] = [];
  waiting: readonly string[] = [];
  isComplete = false;
  onRequests: (() => void) | undefined;
  readonly closed: Promise<unknown>;

  constructor(socket: DaemonSocket) {
    this.closed = new Promise((resolve) => (socket.closed ? resolve(undefined) : socket.once("close", resolve)));
    onLines(socket, (line) => {
      const event = tryOrUndefined(() => readReply<WrapEvent>(line));
      if (event?.kind === "notice" && this.notices.push(event.text) > MAX_NOTICES) this.notices.shift();
      if (event?.kind === "end") this.isComplete = true;
      if (event?.kind !== "requests") return;
      this.waiting = event.ids;
      this.onRequests?.();
    });
    socket.resume();
  }

  sayNotices(): void {
    for (const text of this.notices.splice(0)) say(text);
  }
}

async function runAgent(
  start: WrapStart,
  events: DaemonEvents,
  isForeground: boolean,
): Promise<JobEnd & { wasInterrupted?: boolean }> {
  // Node makes a pipe non-blocking when it first opens this stream, and the agent shares that flag. Spawning clears it.
  void process.stderr;
  const stdio = openAgentStdio(start.isTerminalPrivate);
  const { relay } = stdio;
  let prompter: Promise<RequestPrompter | undefined> | undefined;
  const loadPrompter = (): void => {
    prompter ??= import("./prompt/request-prompter.js").then(
      ({ RequestPrompter }) => new RequestPrompter(relay, start.isTerminalPrivate && stdio.canHoldOutput),
      (error) => void say(`Requests cannot be shown here, so use \`ptygate approvals --watch\`. ${messageOf(error)}`),
    );
  };
  const preload = setTimeout(loadPrompter, PRELOAD_MS);
  let control: JobControl | undefined;
  try {
    if (isForeground) relay?.start();
    const job = new Job(start.supervisor, stdio.descriptors);
    control = new JobControl(job, stdio);
    events.onRequests = () => {
      if (events.waiting.length > 0) loadPrompter();
      void prompter?.then((loaded) => loaded?.update(events.waiting));
    };
    events.onRequests();
    return { ...(await job.ended), wasInterrupted: relay?.wasInterrupted };
  } finally {
    clearTimeout(preload);
    events.onRequests = undefined;
    (await prompter)?.update([]);
    for (const pty of stdio.otherPtys) pty.drain();
    relay?.end();
    control?.end();
    await Promise.all(stdio.pipes.map((pipe) => pipe.close()));
  }
}

async function wrapAndExit({ flags, argv }: WrapArguments): Promise<void> {
  const isForeground = startsInForeground();
  const request = { argv, cwd: process.cwd(), profile: flags.profile, isForeground };
  const { socket, wrap: start } = await connectAsAgent({ ...helloOf(flags), wrap: request });
  if (!start) {
    socket.destroy();
    throw new GateError("unavailable", {
      what: "Nothing ran.",
      why: "The running daemon is too old to wrap an agent.",
      next: "Run `ptygate stop`, and try again.",
    });
  }
  // If the addon is missing, that must show before the agent starts.
  system();
  const events = new DaemonEvents(socket);
  // Reads the notices that came with the welcome.
  await new Promise(setImmediate);
  events.sayNotices();
  const end = await runAgent(start, events, isForeground).catch((error) => void say(messageOf(error)));
  if (socket.writable) socket.write(`${JSON.stringify({ exitCode: end?.code } satisfies WrapExit)}\n`);
  destroyIfHung(socket);
  await events.closed;
  events.sayNotices();
  if (socket.errored instanceof GateError) say(socket.errored.message);
  else if (!events.isComplete) say("The daemon has stopped, and no wrapped agent outlives it.");
  else for (const id of events.waiting) say(`Request ${id} still waits. \`ptygate approvals\` shows it.`);
  if (!end || !events.isComplete) return system().exit(EXIT_WRAP_FAILED);
  // A shell leaves its loop or script only if it has had the Ctrl+C too, and its command has died of it.
  const isForGroup = end.signal === constants.signals.SIGINT && end.wasInterrupted;
  if (end.signal) system().killByDefault(isForGroup ? OWN_GROUP : process.pid, end.signal);
  system().exit(end.code);
}

/** Runs the agent, and ends as it does. */
export async function wrap(given: WrapArguments): Promise<void> {
  try {
    await wrapAndExit(given);
  } catch (error) {
    say(messageOf(error));
    process.exit(error instanceof GateError && error.code === "not_found" ? EXIT_NOT_FOUND : EXIT_WRAP_FAILED);
  }
}
