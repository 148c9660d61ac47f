import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import { constants } from "node:os";
import type { ProgramSpec } from "../../sandbox/supervisor/launch-plan.js";

const { signals } = constants;
const STOP_SIGNALS = [signals.SIGSTOP, signals.SIGTSTP, signals.SIGTTIN, signals.SIGTTOU];
/** A shell reports death by a signal as this plus its number. */
const SIGNAL_EXIT_BASE = 128;

export interface JobEnd {
  readonly code: number;
  /** The signal that killed the program. */
  readonly signal?: number;
}

/** The agent under its supervisor. sandbox/native/job/monitor.c is the other end of the socket, and has the messages. */
export class Job {
  onStop: ((signal: number) => void) | undefined;
  /** Resolves once all of the agent's processes have ended. */
  readonly ended: Promise<JobEnd>;
  readonly #monitor: Socket;
  #fatalSignal: number | undefined;

  constructor({ argv: [file, ...args], cwd, env }: ProgramSpec, stdio: readonly number[]) {
    // In a session of its own, so that no signal from the caller's terminal reaches bubblewrap.
    const supervisor = spawn(file, args, { cwd, env, stdio: [...stdio, "pipe"], detached: true });
    this.#monitor = (supervisor.stdio[3] as Socket).on("error", () => undefined);
    this.#monitor.on("readable", () => {
      for (let message = this.#monitor.read(2); message; message = this.#monitor.read(2)) this.#onMessage(message);
    });
    this.ended = once(supervisor, "exit").then(async ([code, signal]) => {
      // A monitor that has outlived its supervisor ends the program at this.
      if (!this.#monitor.closed) await new Promise((closed) => this.#monitor.end().once("close", closed));
      if (signal) throw new Error(`The agent was ended, since its supervisor died of ${signal}.`);
      return { code, signal: code === SIGNAL_EXIT_BASE + (this.#fatalSignal ?? 0) ? this.#fatalSignal : undefined };
    });
  }

  signal(name: NodeJS.Signals, target: "program" | "group"): void {
    this.#send(target === "program" ? "p" : "g", signals[name]);
  }

  /** Gives the job its terminal or takes it away, and continues it. */
  continueIn(place: "foreground" | "background"): void {
    this.#send(place === "foreground" ? "f" : "b", signals.SIGCONT);
  }

  #send(kind: string, signal: number): void {
    if (this.#monitor.writable) this.#monitor.write(Buffer.of(kind.charCodeAt(0), signal));
  }

  #onMessage([kind = 0, signal = 0]: Buffer): void {
    const isStop = STOP_SIGNALS.includes(signal);
    if (String.fromCharCode(kind) === "s" && isStop) this.onStop?.(signal);
    else if (!isStop) this.#fatalSignal = signal;
  }
}
