import { createInterface, type Interface } from "node:readline/promises";
import { Writable } from "node:stream";
import { describeGrant } from "../approval/describe.js";
import { othersNeeded } from "../approval/view.js";
import { visible } from "../common/visible.js";
import type { PersonalView } from "../gateway/personal-desk.js";
import { aboutRequest } from "./human-link.js";
import { showApproval } from "./output.js";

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

  /** Resolves to nothing when the input has ended, or `signal` takes the question back. */
  async ask(prompt: string, signal?: AbortSignal, onListening?: () => void): Promise<string | undefined> {
    const stop = AbortSignal.any(signal ? [signal, this.closed] : [this.closed]);
    // Two turns of the loop pass a poll, which reads what was typed while nobody was listening.
    for (let turn = 0; turn < 2; turn++) await new Promise(setImmediate);
    if (stop.aborted) return undefined;
    this.#lines.setPrompt("");
    for (const name of ["e", "u"]) this.#lines.write(null, { ctrl: true, name });
    onListening?.();
    return this.#lines.question(prompt, { signal: stop }).catch(() => undefined);
  }

  /** As `ask`, without showing what is typed. */
  async askUnseen(prompt: string, signal?: AbortSignal): Promise<string | undefined> {
    this.#echo.isOff = true;
    const answer = await this.ask("", signal, () => process.stderr.write(prompt));
    this.#echo.isOff = false;
    process.stderr.write("\n");
    return answer;
  }

  async confirms(prompt: string, signal?: AbortSignal): Promise<boolean> {
    return /^y(es)?$/i.test((await this.ask(`${prompt} [y/N] `, signal))?.trim() ?? "");
  }

  close(): void {
    this.#lines.close();
  }
}

/** One question, for a command that asks no other. With no keyboard, to have given the command is the answer. */
export async function isConfirmed(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return true;
  const keyboard = new Keyboard();
  return keyboard.confirms(question).finally(() => keyboard.close());
}

const CHOICES = [
  { key: "y", label: "[y]es, once", scope: "once" },
  { key: "t", label: "for this [t]erminal", scope: "terminal" },
  { key: "a", label: "[a]lways", scope: "always" },
] as const;

/** Resolves to whether one was given. It is never taken back, or the rest of it would show, and answer the next question. */
export async function typeSecret(keyboard: Keyboard, id: string): Promise<boolean> {
  const value = await keyboard.askUnseen("Secret (not shown; Ctrl+C leaves): ");
  if (value !== undefined) await aboutRequest({ op: "secret", id, value });
  return value !== undefined;
}

/** Shows a request and sends the answer. Resolves to what was decided, or to nothing if it was left open. */
export async function decide(
  keyboard: Keyboard,
  view: PersonalView,
  signal?: AbortSignal,
): Promise<"approved" | "endorsed" | "answered" | "denied" | undefined> {
  const { id } = view;
  const choices = CHOICES.filter(({ scope }) => view.scopes.includes(scope) && !view.cannot_approve);
  const labels = view.secret ? ["[y]es"] : choices.map(({ label }) => label);
  const question = view.secret ? "Type the secret?" : visible(view.cannot_approve ?? "Approve?");
  const prompt = `${question} ${[...labels, "[n]o", "[s]kip"].join(" / ")}: `;
  showApproval(view, process.stderr);
  for (;;) {
    // Some will type the password right here.
    const line = await (view.secret ? keyboard.askUnseen(prompt, signal) : keyboard.ask(prompt, signal));
    const word = line?.trim().toLowerCase();
    if (word === undefined || word === "s" || word === "skip") return undefined;
    if (word === "n" || word === "no") {
      const note = (await keyboard.ask("Note for the agent (optional): ", signal))?.trim() || undefined;
      await aboutRequest({ op: "answer", id, decision: "deny", note });
      return "denied";
    }
    if (view.secret && (word === "y" || word === "yes"))
      return (await typeSecret(keyboard, id)) ? "answered" : undefined;
    const scope = choices.find(({ key, scope }) => [key, scope === "once" ? "yes" : scope].includes(word))?.scope;
    if (!scope) continue;
    if (scope !== "once" && !(await keyboard.confirms(`${describeGrant(view, scope)} Grant it?`, signal))) continue;
    await aboutRequest({ op: "answer", id, decision: "approve", scope });
    return othersNeeded(view) > 0 ? "endorsed" : "approved";
  }
}
