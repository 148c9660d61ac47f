import { createInterface, type Interface } from "node:readline/promises";
import { Writable } from "node:stream";
import { callAboutRequest } from "./daemon/human-client.js";

/** Where the line editor shows what is typed. */
class Echo extends Writable {
  isOff = false;

  get columns(): number | undefined {
    return process.stderr.columns;
  }

  override _write(bytes: Buffer, _encoding: string, done: () => void): void {
    if (!this.isOff) process.stderr.write(bytes);
    done();
  }
}

/**
 * Asks the person at the keyboard. It keeps reading between questions, so that a `y` typed before a request appeared
 * is thrown away and cannot answer it.
 */
export class Keyboard {
  readonly #echo = new Echo();
  readonly #lines: Interface = createInterface({
    input: process.stdin,
    output: this.#echo,
    terminal: true,
    historySize: 0,
  });
  readonly #closed = new AbortController();

  constructor() {
    this.#lines.on("SIGINT", () => this.close()).once("close", () => this.#closed.abort());
  }

  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** Resolves to undefined if the input has ended, or `signal` cancels the question. */
  async ask(prompt: string, signal?: AbortSignal, onListening?: () => void): Promise<string | undefined> {
    const stop = AbortSignal.any(signal ? [signal, this.closed] : [this.closed]);
    // Two turns of the event loop include a poll phase, which reads any type-ahead so that it can be discarded.
    for (let turn = 0; turn < 2; turn++) await new Promise(setImmediate);
    if (stop.aborted) return undefined;
    this.#lines.setPrompt("");
    for (const name of ["e", "u"]) this.#lines.write(null, { ctrl: true, name });
    onListening?.();
    return this.#lines.question(prompt, { signal: stop }).catch(() => undefined);
  }

  /** As `ask`, without showing what is typed. */
  async askHidden(prompt: string, signal?: AbortSignal): Promise<string | undefined> {
    this.#echo.isOff = true;
    const answer = await this.ask("", signal, () => process.stderr.write(prompt));
    this.#echo.isOff = false;
    process.stderr.write("\n");
    return answer;
  }

  async confirm(prompt: string, signal?: AbortSignal): Promise<boolean> {
    return /^y(es)?$/i.test((await this.ask(`${prompt} [y/N] `, signal))?.trim() ?? "");
  }

  close(): void {
    this.#lines.close();
  }
}

/** One question, for a command that asks no other. Without a TTY, running the command counts as consent. */
export async function isConfirmed(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return true;
  const keyboard = new Keyboard();
  return keyboard.confirm(question).finally(() => keyboard.close());
}

/** Resolves to whether a secret was given. Never cancelled, or the rest of it would echo and answer the next question. */
export async function typeSecret(keyboard: Keyboard, id: string): Promise<boolean> {
  const value = await keyboard.askHidden("Secret (not shown; Ctrl+C leaves): ");
  if (value !== undefined) await callAboutRequest({ op: "secret", id, value });
  return value !== undefined;
}
