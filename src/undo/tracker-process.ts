import { type ChildProcess, spawn } from "node:child_process";
import { closeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { tryLock } from "fs-native-extensions";
import { messageOf } from "../common/errors.js";
import { runAsUser } from "../common/impersonation.js";
import { onLines } from "../common/line-reader.js";
import { builtFile } from "../common/package-info.js";
import { childStdio } from "../common/process/children.js";
import { ellipsize } from "../common/text/format.js";
import { deferred } from "../common/timers.js";
import { Inotify, OVERFLOW_EVENT } from "./inotify.js";
import { TRACKER_DESCRIPTORS, type TrackerReply, type TrackerRequest } from "./protocol.js";
import { ReplyCheck } from "./reply-check.js";
import type { StoreDirectory } from "./store-directory.js";

const LOCK_RETRY_MS = 10;
/** Past this, a tracker that does not read is told to rescan. On a service its user can stop it, and go on writing files. */
const MAX_BACKLOG_BYTES = 32 * 1024 * 1024;
const MAX_REASON_CHARS = 200;
/** V8's defaults let the heap grow to several times the index of a large workspace, and interpret a checkpoint's code. */
const NODE_FLAGS = ["--max-semi-space-size=2", "--heap-growing-percent=20", "--always-sparkplug", "--expose-gc"];

/** Otherwise glibc keeps the memory of large buffers that were freed. */
const ENVIRONMENT = { MALLOC_MMAP_THRESHOLD_: "262144", MALLOC_ARENA_MAX: "1" };

/** The daemon's connection to one tracker. */
export class TrackerProcess {
  /** Settles with why it ended, or with nothing after `stop`. Requests in progress then resolve to undefined. */
  readonly exited: Promise<string | undefined>;
  #inotify: Inotify | undefined;
  #child: ChildProcess | undefined;
  #unsent = "";
  #isStopping = false;
  #hasExited = false;
  #unread: Buffer[] = [];
  readonly #waiting: ((reply: TrackerReply | undefined) => void)[] = [];
  readonly #check: ReplyCheck | undefined;
  readonly #exit = deferred<string | undefined>();

  constructor(private readonly directory: StoreDirectory) {
    this.exited = this.#exit.promise;
    this.#check = directory.account && new ReplyCheck();
    runAsUser(directory.account, () => {
      this.#inotify = Inotify.open();
      this.#start().catch((error) => this.#onExit(messageOf(error)));
    });
  }

  get hasInotify(): boolean {
    return this.#inotify !== undefined;
  }

  get isBusy(): boolean {
    return this.#waiting.length > 0;
  }

  /** Whether anything in the workspace has changed since the last request. */
  hasEvents(): boolean {
    if (this.#inotify) this.#unread.push(...this.#inotify.read());
    return this.#unread.length > 0;
  }

  /** Sends the events that `hasEvents` has found with it. */
  request(request: Omit<TrackerRequest, "events">): Promise<TrackerReply | undefined> {
    if (this.#hasExited) return Promise.resolve(undefined);
    const isBacklogged = this.#unsent.length + (this.#child?.stdin?.writableLength ?? 0) > MAX_BACKLOG_BYTES;
    const events = isBacklogged && this.#unread.length > 0 ? OVERFLOW_EVENT : Buffer.concat(this.#unread);
    const line = `${JSON.stringify({ ...request, events: events.toString("base64") })}\n`;
    this.#unread = [];
    this.#check?.note(request);
    if (this.#child) this.#child.stdin?.write(line);
    else this.#unsent += line;
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** It first answers the requests that it has. */
  stop(): void {
    this.#isStopping = true;
    this.#closeInotify();
    if (this.#child) this.#child.stdin?.end();
  }

  async #start(): Promise<void> {
    const { lock, data } = this.directory.open();
    try {
      // A tracker whose daemon was killed finishes its request first.
      while (!this.#isStopping && !tryLock(lock)) await sleep(LOCK_RETRY_MS);
      if (this.#isStopping) return this.#onExit(undefined);
      const stdio = childStdio("pipe", "pipe", "pipe");
      stdio[TRACKER_DESCRIPTORS.lock] = lock;
      stdio[TRACKER_DESCRIPTORS.store] = data;
      stdio[TRACKER_DESCRIPTORS.inotify] = this.#inotify?.descriptor ?? "ignore";
      this.#listenTo(
        spawn(process.execPath, [...NODE_FLAGS, builtFile("undo/tracker.js")], { stdio, env: ENVIRONMENT, cwd: "/" }),
      );
    } finally {
      closeSync(lock);
      closeSync(data);
    }
  }

  #listenTo(child: ChildProcess): void {
    let errors = "";
    this.#child = child;
    child.on("error", (error) => this.#onExit(messageOf(error)));
    child.on("close", (code, signal) => {
      const reason = /\w*Error: .*/.exec(errors)?.[0] ?? (errors.trim() || signal || `exit code ${code}`);
      this.#onExit(this.#isStopping && code === 0 ? undefined : ellipsize(reason, MAX_REASON_CHARS));
    });
    child.stderr?.on("data", (text) => {
      errors = `${errors}${text}`.slice(0, 10 * MAX_REASON_CHARS);
    });
    child.stdin?.on("error", () => undefined).write(this.#unsent);
    this.#unsent = "";
    const onLine = (line: string): void => {
      try {
        const parsed: TrackerReply = JSON.parse(line);
        const reply = this.#check ? this.#check.checked(parsed) : parsed;
        this.#waiting.shift()?.(reply);
      } catch {
        errors = "it sent a malformed reply";
        child.stdout?.destroy();
        child.kill("SIGKILL");
      }
    };
    if (child.stdout) onLines(child.stdout, onLine);
  }

  #onExit(reason: string | undefined): void {
    this.#hasExited = true;
    this.#closeInotify();
    this.#exit.resolve(reason);
    for (const resolve of this.#waiting.splice(0)) resolve(undefined);
  }

  #closeInotify(): void {
    if (this.#inotify) closeSync(this.#inotify.descriptor);
    this.#inotify = undefined;
  }
}
