import { once } from "node:events";
import { text as textOf } from "node:stream/consumers";
import { describeApproval } from "../../approval/display/describe.js";
import { messageOf } from "../../common/errors.js";
import { localUser } from "../../identity/principal.js";
import type { DaemonContext } from "../context.js";
import { appleScript, type DesktopPrograms, escapeMarkup, showOnDesktop } from "./desktop.js";

const TITLE = "ptygate: an agent's terminal asks for a secret";

/** Each prints the value and a newline, and exits with 0 only on OK. */
const DIALOGS: DesktopPrograms = {
  // zenity's label takes backslash escapes, and an underscore marks a keyboard shortcut.
  zenity: (text) => ["--entry", "--hide-text", `--title=${TITLE}`, `--text=${text.replace(/[\\_]/g, "$&$&")}`],
  // Qt guesses whether a label is markup, so it is made markup for certain.
  kdialog: (text) => ["--title", TITLE, "--password", `<qt><pre>${escapeMarkup(text)}</pre></qt>`],
  osascript: (text) =>
    appleScript(
      `text returned of (display dialog (item 1 of argv) with title "${TITLE}" default answer "" with hidden answer)`,
      text,
    ),
};

/** A dialog grows with its longest line, and a warning must not be pushed off the screen. */
const LINE = /.{1,100}(?: |$)|.{1,100}/gu;

const wrapLines = (text: string): string =>
  text
    .split("\n")
    .map((line) => line.match(LINE)?.join("\n      … ") ?? "")
    .join("\n");

/** Shows a password dialog for each secret request: one at a time, and once for each. */
export class SecretDialogs {
  readonly #offered = new Set<string>();
  #open: { readonly id: string; readonly closing: AbortController } | undefined;

  constructor(private readonly context: DaemonContext) {}

  /** Call it when the queue has changed. */
  update(): void {
    const { gateway, settings, logger, signal } = this.context;
    const waiting = gateway.operatorApi.waiting().filter(({ approval }) => approval.action.secret);
    const ids = waiting.map(({ approval }) => approval.id);
    for (const id of this.#offered) if (!ids.includes(id)) this.#offered.delete(id);
    if (this.#open && !ids.includes(this.#open.id)) this.#open.closing.abort();
    const id = ids.find((other) => !this.#offered.has(other));
    if (this.#open || id === undefined || signal.aborted || !settings().approval.desktop) return;
    this.#offered.add(id);
    const closing = new AbortController();
    this.#open = { id, closing };
    void this.#ask(id, AbortSignal.any([closing.signal, signal]))
      .catch((error) => closing.signal.aborted || logger.warn({ fault: messageOf(error) }, "a password dialog failed"))
      .then(() => {
        this.#open = undefined;
        this.update();
      });
  }

  async #ask(id: string, signal: AbortSignal): Promise<void> {
    const { operatorApi, terminals } = this.context.gateway;
    const text = wrapLines(describeApproval(await operatorApi.view(id)));
    const asker = operatorApi.waiting().find(({ approval }) => approval.id === id)?.asker;
    const dialog = asker && showOnDesktop(asker, terminals.confiner, DIALOGS, text, signal);
    if (!dialog?.stdout) return;
    const [printed, [code]] = await Promise.all([textOf(dialog.stdout), once(dialog, "close")]);
    const value = printed.replace(/\n$/, "");
    // A dialog takes the focus, so an Enter that was meant for another window must not answer it.
    if (code === 0 && value !== "") await operatorApi.supplySecret(id, value, { by: localUser(), via: "desktop" });
  }
}
