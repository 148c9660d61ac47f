import { setTimeout as sleep } from "node:timers/promises";
import { describeApproval } from "../../../approval/display/describe.js";
import { GateError, messageOf } from "../../../common/errors.js";
import { printable } from "../../../common/text/printable.js";
import type { OperatorApprovalView } from "../../../gateway/human/authorized-operator-api.js";
import { callAboutRequest } from "../../daemon/human-client.js";
import { writeFully } from "../system-calls.js";
import type { TerminalRelay } from "../terminal-relay.js";
import { isEchoingLines, modesOf } from "../termios.js";
import { askWithCode } from "./ask-with-code.js";
import { PromptScreen } from "./prompt-screen.js";
import { type Page, requestPage } from "./request-page.js";

/** Ctrl+] as a control character, in the kitty protocol (also with Caps Lock or Num Lock), and with modifyOtherKeys. */
const REOPEN_KEY = /\x1d|\x1b\[93(?::\d*)*;(?:5|69|133|197)(?::[12])?u|\x1b\[27;5;93~/g;

/** The longest wait for the end of a word, a paste or an escape sequence. */
const MAX_DELAY_MS = 1000;
const BUSY_CHECK_MS = 20;
/** Nothing signals that a shell or a pager has given up the terminal. */
const TERMINAL_CHECK_MS = 250;

interface WaitingRequest {
  readonly id: string;
  readonly settled: AbortController;
  isAnnounced?: boolean;
  wasShown?: boolean;
}

const howToAnswer = (id: string): string =>
  printable(`Answer in the console or another terminal: \`ptygate approve ${id}\` or \`ptygate deny ${id}\`.`);

/** The request, or why it cannot be shown. Undefined if it is gone. */
const viewOf = (id: string): Promise<OperatorApprovalView | string | undefined> =>
  callAboutRequest({ op: "view", id }).catch((error) =>
    error instanceof GateError && ["not_found", "expired"].includes(error.code)
      ? undefined
      : printable(`Request ${id} waits, and cannot be shown here. ${messageOf(error)}`),
  );

/** Brings each of the agent's requests to the person: over the agent's screen if it can, and otherwise on stderr. */
export class RequestPrompter {
  readonly #requests = new Map<string, WaitingRequest>();
  #isRunning = false;

  constructor(
    private readonly relay: TerminalRelay | undefined,
    /** False if the agent could read or fake the prompt, which then takes no answer. */
    private readonly isTerminalPrivate: boolean,
  ) {
    if (relay) relay.filterKeys = (keys) => this.#withoutReopenKey(keys);
  }

  /** `ids` are all that wait now. */
  update(ids: readonly string[]): void {
    for (const { id, settled } of this.#requests.values()) {
      if (ids.includes(id)) continue;
      this.#requests.delete(id);
      settled.abort();
    }
    for (const id of ids) if (!this.#requests.has(id)) this.#requests.set(id, { id, settled: new AbortController() });
    void this.#run();
  }

  /** In a pipeline, a terminal that does not echo lines is in use by a pager or a password prompt. */
  get #freeRelay(): TerminalRelay | undefined {
    const { relay } = this;
    if (!relay || relay.isRelaying) return relay;
    const { isForeground, fd } = relay.terminal;
    return this.isTerminalPrivate && isForeground && isEchoingLines(modesOf(fd)) ? relay : undefined;
  }

  #withoutReopenKey(keys: Buffer): Buffer {
    if (this.#requests.size === 0) return keys;
    const others = keys.toString("latin1").replace(REOPEN_KEY, "");
    if (others.length === keys.length) return keys;
    for (const request of this.#requests.values()) request.wasShown = false;
    void this.#run();
    return Buffer.from(others, "latin1");
  }

  async #run(): Promise<void> {
    if (this.#isRunning) return;
    this.#isRunning = true;
    for (;;) {
      const requests = [...this.#requests.values()];
      const fresh = requests.find(({ isAnnounced }) => !isAnnounced);
      const next = this.relay && requests.find(({ wasShown }) => !wasShown);
      if (fresh) await this.#announce(fresh);
      else if (!next) break;
      else if (this.#freeRelay) await this.#show(next);
      else await sleep(TERMINAL_CHECK_MS);
    }
    this.#isRunning = false;
  }

  async #announce(request: WaitingRequest): Promise<void> {
    request.isAnnounced = true;
    if (this.relay?.isRelaying) return;
    const view = await viewOf(request.id);
    if (!view) return;
    const text = typeof view === "string" ? view : describeApproval(view);
    writeFully(2, `ptygate: ${text}\n${howToAnswer(request.id)}\n`);
    if (!this.#freeRelay) this.relay?.terminal.write("\x07");
  }

  async #show(request: WaitingRequest): Promise<void> {
    const { id, settled } = request;
    const untilMs = performance.now() + MAX_DELAY_MS;
    const view = await viewOf(id);
    while (this.relay?.isBusy && performance.now() < untilMs) await sleep(BUSY_CHECK_MS);
    const relay = this.#freeRelay;
    if (!relay) return;
    request.wasShown = true;
    if (!view || settled.signal.aborted) return;
    const page: Page = typeof view === "string" ? { body: [view], pinned: [] } : requestPage(view);
    const screen = new PromptScreen(relay, page);
    relay.terminal.write("\x07");
    const reopening = relay.isRelaying ? " (Ctrl+] comes back here)" : "";
    const tell = (...lines: string[]): Promise<unknown> =>
      screen.ask([...lines, howToAnswer(id), `Enter returns to the agent${reopening}.`], settled.signal);
    try {
      if (typeof view === "string") await tell();
      else if (!this.isTerminalPrivate) await tell("No answer is taken here, since the agent can reach this terminal.");
      else await askWithCode({ screen, settled: settled.signal, skipLabel: `s to skip${reopening}` }, view);
    } catch (error) {
      await tell(printable(messageOf(error)));
    }
    // A stop has taken the screen away, so the question is asked again when the job is back.
    if (screen.removed.aborted) request.wasShown = false;
    screen.close();
  }
}
