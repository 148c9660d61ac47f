import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Locations } from "../../common/locations.js";
import { HAS_PROC } from "../../common/process/procfs.js";
import { peerCredentials } from "../../sandbox/supervisor/binary.js";
import { DaemonHungError, isSuspended, recordedPid } from "../daemon-process.js";
import { type DaemonSocket, tryConnect } from "../sockets/unix-socket.js";

/** Silence is counted in ticks, not wall-clock time, so that it excludes time in which this process was suspended. */
const TICK_MS = 500;
const POLL_MS = 50;

/** How long a silence may last. All are well inside the minute after which MCP clients give up. */
const SILENCE_MS = {
  beforeProbe: 1000,
  /** For a daemon that was found hung and has not answered since. */
  stillHung: 2000,
  suspended: 5000,
  running: 12_000,
  /** A daemon that is shutting down accepts no probe, and may have many terminals to close. */
  shuttingDown: 40_000,
};

/** The pid file, or else SO_PEERCRED, which the kernel answers even for a connection that was never accepted. */
export async function daemonPid(locations: Locations): Promise<number | undefined> {
  const recorded = recordedPid(locations);
  if (recorded) return recorded;
  const socket = await tryConnect(locations, "human").catch(() => undefined);
  const peer = socket && (await peerCredentials(socket).catch(() => undefined));
  socket?.destroy();
  return peer?.pid || undefined;
}

/** Undefined if no daemon runs. Waits for one that is starting or stopping, since it may hang while not listening. */
export async function connectIfRunning(locations: Locations): Promise<DaemonSocket | undefined> {
  for (let waitedMs = 0; ; waitedMs += POLL_MS) {
    const socket = await tryConnect(locations, "human");
    // Without /proc, a dead daemon's pid may be another process's by now.
    const pid = socket || !HAS_PROC ? undefined : recordedPid(locations);
    if (!pid) return socket;
    if (isSuspended(pid) || waitedMs >= SILENCE_MS.shuttingDown) throw new DaemonHungError(locations, pid);
    await sleep(POLL_MS);
  }
}

interface WatchdogListener {
  /** Whether a reply is still expected. The watchdog stops ticking when none is. */
  isWaiting(): boolean;
  onHung(pid: number | undefined): void;
  /** A daemon that was hung answers again. */
  onRecovered?(): void;
}

/**
 * Distinguishes a hung daemon from a slow reply. During a silence it opens a second connection and half-closes it. A
 * daemon whose event loop is running closes the other half, however long its calls take.
 */
export class Watchdog {
  isHung = false;
  #timer: NodeJS.Timeout | undefined;
  #silentMs = 0;
  #bytesRead = 0;
  #isProbing = false;
  #isListening = true;
  #probe: Socket | undefined;
  #pid: Promise<number | undefined> | undefined;

  constructor(
    private readonly socket: DaemonSocket,
    private readonly listener: WatchdogListener,
  ) {
    socket.once("close", () => this.#probe?.destroy());
  }

  /** Call it whenever a reply is expected. */
  arm(): void {
    this.#timer ??= setInterval(() => void this.#tick(), TICK_MS).unref();
  }

  async #tick(): Promise<void> {
    const { socket, listener } = this;
    if (socket.destroyed || !listener.isWaiting()) {
      clearInterval(this.#timer);
      this.#timer = undefined;
      this.#silentMs = 0;
      return;
    }
    if (socket.bytesRead > this.#bytesRead) this.#onAlive();
    else this.#silentMs += TICK_MS;
    if (this.#silentMs >= SILENCE_MS.beforeProbe) void this.#sendProbe();
    if (this.#silentMs < SILENCE_MS.stillHung) return;
    this.#pid ??= daemonPid(socket.locations);
    const pid = await this.#pid;
    if (socket.destroyed || this.#silentMs < this.#limitMs(pid)) return;
    this.isHung = true;
    this.#silentMs = 0;
    listener.onHung(pid);
  }

  #limitMs(pid: number | undefined): number {
    if (this.isHung) return SILENCE_MS.stillHung;
    if (isSuspended(pid)) return SILENCE_MS.suspended;
    return this.#isListening ? SILENCE_MS.running : SILENCE_MS.shuttingDown;
  }

  async #sendProbe(): Promise<void> {
    if (this.#isProbing) return;
    this.#isProbing = true;
    try {
      const probe = await tryConnect(this.socket.locations, "human");
      this.#isListening = probe !== undefined;
      if (!probe) return;
      this.#probe = probe;
      await new Promise((resolve) => probe.unref().resume().end().once("close", resolve));
      if (!this.socket.destroyed) this.#onAlive();
    } catch {
      // The daemon's listen queue is full, which is not a sign of life. The next tick tries again.
    } finally {
      this.#isProbing = false;
    }
  }

  #onAlive(): void {
    const wasHung = this.isHung;
    this.isHung = false;
    this.#silentMs = 0;
    this.#bytesRead = this.socket.bytesRead;
    if (wasHung) this.listener.onRecovered?.();
  }
}

/** Destroys the socket with a `DaemonHungError` if the daemon hangs. Returns the function that ends the watch. */
export function destroyIfHung(socket: DaemonSocket, effect?: string): () => void {
  let isWatched = true;
  new Watchdog(socket, {
    isWaiting: () => isWatched,
    onHung: (pid) => socket.destroy(new DaemonHungError(socket.locations, pid, effect)),
  }).arm();
  return () => {
    isWatched = false;
  };
}
