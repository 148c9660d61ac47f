import { createInterface, type Interface } from "node:readline/promises";
import { describeGrant } from "../approval/describe.js";
import type { ApprovalView } from "../approval/view.js";
import { aboutRequest } from "./human-link.js";
import { showApproval } from "./output.js";

/**
 * Asks the person at the keyboard. It keeps reading between questions, so that a `y` typed before a request appeared
 * is thrown away and cannot answer it.
 */
export class Keyboard {
  readonly #lines: Interface = createInterface({ input: process.stdin, output: process.stderr, historySize: 0 });
  readonly #closed = new AbortController();

  constructor(onInterrupt: () => void) {
    this.#lines.on("SIGINT", onInterrupt).once("close", () => this.#closed.abort());
  }

  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** Resolves to nothing when the input has ended, or `signal` takes the question back. */
  async ask(prompt: string, signal?: AbortSignal): Promise<string | undefined> {
    const stop = AbortSignal.any(signal ? [signal, this.closed] : [this.closed]);
    // Two turns of the loop pass a poll, which reads what was typed while nobody was listening.
    for (let turn = 0; turn < 2; turn++) await new Promise(setImmediate);
    if (stop.aborted) return undefined;
    this.#lines.setPrompt("");
    for (const name of ["e", "u"]) this.#lines.write(null, { ctrl: true, name });
    return this.#lines.question(prompt, { signal: stop }).catch(() => undefined);
  }

  async confirms(prompt: string, signal?: AbortSignal): Promise<boolean> {
    return /^y(es)?$/i.test((await this.ask(`${prompt} [y/N] `, signal))?.trim() ?? "");
  }

  close(): void {
    this.#lines.close();
  }
}

const CHOICES = [
  { key: "y", label: "[y]es, once", scope: "once" },
  { key: "t", label: "for this [t]erminal", scope: "terminal" },
  { key: "a", label: "[a]lways", scope: "always" },
] as const;

/** Shows a request and sends the answer. Resolves to what was decided, or to nothing if it was left open. */
export async function decide(
  keyboard: Keyboard,
  view: ApprovalView,
  signal?: AbortSignal,
): Promise<"approved" | "denied" | undefined> {
  const { id } = view;
  const choices = CHOICES.filter(({ scope }) => view.scopes.includes(scope));
  const prompt = `Approve? ${choices.map(({ label }) => label).join(" / ")} / [n]o / [s]kip: `;
  showApproval(view, process.stderr);
  for (;;) {
    const word = (await keyboard.ask(prompt, signal))?.trim().toLowerCase();
    if (word === undefined || word === "s" || word === "skip") return undefined;
    if (word === "n" || word === "no") {
      const note = (await keyboard.ask("Note for the agent (optional): ", signal))?.trim() || undefined;
      await aboutRequest({ op: "answer", id, decision: "deny", note });
      return "denied";
    }
    const scope = choices.find(({ key, scope }) => [key, scope === "once" ? "yes" : scope].includes(word))?.scope;
    if (!scope) continue;
    if (scope !== "once" && !(await keyboard.confirms(`${describeGrant(view, scope)} Grant it?`, signal))) continue;
    await aboutRequest({ op: "answer", id, decision: "approve", scope });
    return "approved";
  }
}
