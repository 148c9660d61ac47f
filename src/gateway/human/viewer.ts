import type { AnswerSource } from "../../approval/approval-request.js";
import { BlankedStream } from "../../redact/blanked-stream.js";
import type { ExitStatus } from "../../terminal/terminal-types.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { HUMAN } from "../registry/keyboard-owner.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { listingOf, type TerminalListing } from "../registry/terminal-listing.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import { HumanTyping } from "./human-typing.js";

export interface OperatorListing extends TerminalListing {
  readonly principal: string;
  readonly workspace: string;
  /** The person who has taken the keyboard. */
  readonly taken_by?: string;
}

export const operatorListingOf = (managed: ManagedTerminal): OperatorListing => ({
  ...listingOf(managed, managed.owner.mask),
  principal: managed.principal,
  workspace: managed.owner.workspace,
  taken_by: managed.keyboard.state.takenBy,
});

/** Also declines a pending handoff to a human. */
export function returnKeyboardToAgent(
  managed: ManagedTerminal,
  human: AnswerSource,
  terminals: TerminalRegistry,
): void {
  const { takenBy, offeredTo } = managed.keyboard.state;
  if (takenBy === undefined && offeredTo !== HUMAN) return;
  const state = { takenBy: undefined, offeredTo: offeredTo === HUMAN ? undefined : offeredTo };
  terminals.changeOwnership(managed, state, { state: "keyboard_returned", ...human });
  managed.recording?.marker(`${human.by} gave the keyboard back`);
}

/** Receives raw output, with only typed secrets blanked. The terminal queries in it have already been answered. */
export interface ViewListener {
  /** Draws the whole screen on a cleared terminal. It comes first, and again after `catchUp`. */
  screen(drawing: string, size: { readonly cols: number; readonly rows: number }): void;
  /** The listener may keep the bytes. After it returns false it gets nothing more until `catchUp`. */
  output(bytes: Uint8Array): boolean;
  /** The terminal's size or ownership has changed. */
  change(listing: OperatorListing): void;
  notice(text: string): void;
  /** With `isLost` it still runs in tmux, and can be watched again once it is rejoined. */
  ended(status: ExitStatus): void;
}

/** If more output than this arrives during a screen snapshot, a new snapshot replaces it. */
const MAX_BACKLOG_BYTES = 1024 * 1024;

/** One person watching one terminal, who may also type. However slow they are, the terminal never waits for them. */
export class Viewer {
  readonly #typing: HumanTyping;
  readonly #blanked = new BlankedStream(
    () => this.managed.owner.typedSecrets,
    (bytes) => {
      if (this.#state === "live" && !this.listener.output(bytes)) this.#state = "behind";
    },
  );
  #state: "drawing" | "live" | "behind" | "gone" = "behind";
  #backlog: Buffer[] = [];
  #backlogBytes = 0;
  #drawn: Promise<void> = Promise.resolve();

  constructor(
    private readonly managed: ManagedTerminal,
    private readonly human: AnswerSource,
    private readonly listener: ViewListener,
    private readonly terminals: TerminalRegistry,
    pipeline: Pipeline,
  ) {
    this.#typing = new HumanTyping(managed, human, pipeline);
    terminals.changeOwnership(managed, {}, { state: "watched", ...human });
    managed.keyboard.countWatcher(1);
    this.#listen("on");
    void this.catchUp();
    void managed.terminal.ended.then(async (status) => {
      await this.#drawn;
      this.#blanked.flush();
      await this.catchUp();
      if (this.#state !== "gone") listener.ended(status);
    });
  }

  get listing(): OperatorListing {
    return operatorListingOf(this.managed);
  }

  get principal(): string {
    return this.managed.principal;
  }

  /** For a listener that has room again: it gets the current screen in place of what it missed. */
  catchUp(): Promise<void> {
    if (this.#state === "behind") this.#drawn = this.#draw();
    return this.#drawn;
  }

  async #draw(): Promise<void> {
    const { terminal } = this.managed;
    this.#state = "drawing";
    this.#blanked.discardBuffered();
    const drawing = this.#blanked.blankSnapshot(await terminal.human.snapshot());
    const backlog = this.#backlog.splice(0);
    const isBacklogComplete = this.#backlogBytes <= MAX_BACKLOG_BYTES;
    this.#backlogBytes = 0;
    if (this.#state !== "drawing") return;
    this.listener.screen(drawing, { cols: terminal.cols, rows: terminal.rows });
    this.#state = isBacklogComplete ? "live" : "behind";
    if (!isBacklogComplete) return this.#draw();
    if (backlog.length > 0) this.#onOutput(Buffer.concat(backlog));
  }

  /** Types alongside the agent, or alone after `takeKeyboard`. The input is recorded as this person's. */
  async type(keys: string): Promise<void> {
    const { terminal, owner } = this.managed;
    if (this.#state !== "gone" && terminal.state !== "exited") await owner.runAsUser(() => this.#typing.type(keys));
  }

  /** The agent's input is refused from here on, also if this viewer's connection is lost. */
  takeKeyboard(): void {
    const { managed, human } = this;
    const { takenBy, offeredTo } = managed.keyboard.state;
    if (takenBy === human.by) return;
    const state = { takenBy: human.by, offeredTo: offeredTo === HUMAN ? undefined : offeredTo };
    this.terminals.changeOwnership(managed, state, { state: "keyboard_taken", ...human });
    managed.recording?.marker(`${human.by} took the keyboard`);
  }

  returnKeyboard(): void {
    this.#typing.flush();
    returnKeyboardToAgent(this.managed, this.human, this.terminals);
  }

  leave(): void {
    if (this.#state === "gone") return;
    const { managed } = this;
    this.#state = "gone";
    this.#listen("off");
    managed.keyboard.countWatcher(-1);
    const left = managed.input.inTurn(() => {
      this.#typing.leave();
      this.terminals.changeOwnership(managed, {}, { state: "unwatched", ...this.human });
    });
    left.catch((error) => managed.owner.logger.error({ err: error, terminal: managed.id }, "removing a viewer failed"));
  }

  #listen(method: "on" | "off"): void {
    const { events } = this.managed;
    events[method]("output", this.#onOutput);
    events[method]("change", this.#onChange);
    events[method]("notice", this.#onNotice);
    events[method]("agentInput", this.#onAgentInput);
  }

  readonly #onOutput = (bytes: Uint8Array): void => {
    if (this.#state === "live") this.#blanked.write(bytes);
    if (this.#state !== "drawing") return;
    this.#backlogBytes += bytes.length;
    if (this.#backlogBytes <= MAX_BACKLOG_BYTES) this.#backlog.push(Buffer.from(bytes));
  };

  readonly #onChange = (): void => this.listener.change(this.listing);

  readonly #onNotice = (text: string): void => this.listener.notice(text);

  readonly #onAgentInput = (): void => this.#typing.flush();
}
