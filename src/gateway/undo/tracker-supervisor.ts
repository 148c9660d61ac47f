import { isDeepStrictEqual } from "node:util";
import { joinSentences } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { Inotify } from "../../undo/inotify.js";
import type { TrackerReply, TrackerRequest, TrackerSettings, TrackerState } from "../../undo/protocol.js";
import type { StoreDirectory } from "../../undo/store-directory.js";
import { TrackerProcess } from "../../undo/tracker-process.js";

/** After this many failures in a row, no tracker is started for a while. */
const FAILURES = { max: 3, pauseMs: 30_000 };

const UNGUARDED = "Until it is back, nothing holds back a new git hook or another file that runs later.";

type Request = Omit<TrackerRequest, "events">;

interface Host {
  /** The first request of each tracker, which attributes what has changed since the last one ended. */
  startRequest(): Pick<Request, "suspects" | "active" | "suspicion">;
  onReply(reply: TrackerReply): void;
}

/** Keeps one workspace's tracker running with the current settings, and knows how it is doing. */
export class TrackerSupervisor {
  process: TrackerProcess | undefined;
  /** Undefined until the running tracker has replied. */
  state: TrackerState | undefined;
  #failures = 0;
  #summarizedBytes = 0;
  #failure: { readonly reason: string; readonly at: number } | undefined;
  #exited: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly directory: StoreDirectory,
    private settings: TrackerSettings,
    private readonly host: Host,
  ) {}

  get problem(): string | undefined {
    const reason = this.#failure && printable(this.#failure.reason);
    if (this.#failures > 0) return `Undo is not in force, since its tracker has failed: ${reason}. ${UNGUARDED}`;
    // A tracker that was only killed has lost nothing.
    const earlier =
      reason && !reason.startsWith("SIG") && `Undo's tracker was started again, since it failed: ${reason}.`;
    return joinSentences(this.state?.problem, earlier);
  }

  /** Returns whether they differ, so that `stop` must follow. */
  configure(settings: TrackerSettings): boolean {
    const isSame = isDeepStrictEqual(settings, this.settings);
    this.settings = settings;
    return !isSame;
  }

  /** Undefined while it fails too often. */
  start(): TrackerProcess | undefined {
    const isPaused = this.#failures >= FAILURES.max && Date.now() - (this.#failure?.at ?? 0) < FAILURES.pauseMs;
    if (this.process || isPaused) return this.process;
    const { directory, settings } = this;
    const started = new TrackerProcess(directory);
    this.process = started;
    this.#exited = started.exited.then((reason) => {
      if (this.process !== started) return;
      [this.process, this.state] = [undefined, undefined];
      this.#failure = { reason: reason ?? "it exited", at: Date.now() };
      this.#failures++;
    });
    const store = directory.account ? undefined : directory.data;
    const args = { settings, store, hasInotify: started.hasInotify, maxWatches: Inotify.maxWatches() };
    void this.request({ op: "start", args, ...this.host.startRequest() });
    setImmediate(() => directory.writeSummary(settings));
    return started;
  }

  /** Undefined if the tracker fails before it replies. */
  async request(request: Request): Promise<TrackerReply | undefined> {
    const asked = this.start();
    const reply = await asked?.request(request);
    if (!reply) return void (await this.#exitOf(asked));
    if (this.process === asked) this.state = reply.state;
    if (request.op !== "start") this.#failures = 0;
    if (this.process === asked) this.#noteSize(reply.state.bytes);
    this.host.onReply(reply);
    return reply;
  }

  /** Resolves once it has exited. The next request starts another. */
  stop(): Promise<unknown> {
    if (this.state) this.directory.writeSummary(this.settings, this.state.bytes);
    this.process?.stop();
    [this.process, this.state] = [undefined, undefined];
    return this.#exited;
  }

  /** `doctor` and the clean-up read the size from the summary, also after a crash. Growth by a tenth is rare enough to write. */
  #noteSize(bytes: number): void {
    if (bytes <= 1.1 * this.#summarizedBytes) return;
    this.#summarizedBytes = bytes;
    setImmediate(() => this.directory.writeSummary(this.settings, bytes));
  }

  #exitOf(failed: TrackerProcess | undefined): Promise<unknown> | undefined {
    return failed === this.process ? this.#exited : undefined;
  }
}
