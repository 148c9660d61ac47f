import { randomUUID } from "node:crypto";
import type { AnswerSource } from "../../approval/approval-request.js";
import type { AuditEvent } from "../../audit/events.js";
import { readsAsShell } from "../../policy/input-interpretation.js";
import type { DelayedLineHooks } from "../../terminal/input/human-key-queue.js";
import { asksForPassword } from "../../terminal/input/password-prompt.js";
import { PASSWORD_PLACEHOLDER } from "../pipeline/decision-event.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";

/** The `tool` of the exec records for a human's commands. */
const TOOL = "human";
const SUBMIT_KEYS = /[\r\n\x04\x0f]/;
const MAX_UNRECORDED_CHARS = 4096;
const PASTE_MARKS = /\x1b\[20[01]~/g;
/** A shorter answer at a prompt with echo off is more likely a "yes", which would then be masked in all output. */
const MIN_SECRET_CHARS = 4;

/**
 * One person's typing in a terminal. It is not judged as text, though the exec gate and the sandbox still apply. Keys
 * are recorded a line at a time, before the submitting key is typed: key by key, redaction would miss a token.
 */
export class HumanTyping {
  #unrecorded = "";
  #isHidden = false;
  #hasCheckedEcho = false;

  constructor(
    private readonly managed: ManagedTerminal,
    private readonly human: AnswerSource,
    private readonly pipeline: Pipeline,
  ) {}

  /** Rejects, with nothing typed, if the record cannot be written. */
  type(keys: string): Promise<void> {
    const { managed } = this;
    const { terminal, gate } = managed;
    return managed.input.inTurn(async () => {
      terminal.human.assertRoom(keys);
      const submits = SUBMIT_KEYS.test(keys) || this.#unrecorded.length + keys.length > MAX_UNRECORDED_CHARS;
      // Checking the echo mode takes milliseconds, so it is done only at the start and the end of a line.
      if (submits || !this.#hasCheckedEcho) this.#isHidden ||= await terminal.human.mayHideInput();
      this.#hasCheckedEcho = true;
      if (submits) await managed.changes?.catchUp(managed.owner);
      const prompt = submits && this.#isHidden ? await terminal.human.passwordPrompt() : undefined;
      const isPassword = prompt && (prompt.isVerified || asksForPassword(prompt.line));
      const reader = terminal.reader();
      const { interpretations, commit } = managed.input.preview(keys, reader);
      const [{ submitted }] = interpretations;
      const isHidden = this.#isHidden;
      this.#unrecorded += keys;
      if (isPassword) this.#rememberSecret();
      let delayedLines: DelayedLineHooks | undefined;
      if (submits) {
        const call = this.#record(submitted, (event) => this.pipeline.append(managed.owner, event));
        const basis = { call, tool: TOOL, approved: [], isGrant: false };
        if (reader.kind === "shell") managed.setElevation(undefined);
        if (submitted && readsAsShell(reader))
          gate?.beginCommand(gate.client, submitted, basis, terminal.pid, reader.kind !== "shell");
        const beginChange = (line: string): void => {
          const command = isHidden ? PASSWORD_PLACEHOLDER : managed.owner.mask(line);
          managed.changes?.begin(managed.owner, { command, call, by: this.human.by });
        };
        if (submitted && reader.kind === "shell") beginChange(submitted);
        // A line that was typed ahead is this person's command, and does not inherit the approvals of the agent's.
        delayedLines = {
          // Otherwise its changes could be taken for those of the line before it.
          prepare: () => managed.changes?.catchUp(managed.owner),
          onSubmit: (line) => {
            managed.setElevation(undefined);
            beginChange(line.trimEnd());
            managed.owner.runAsUser(() => gate?.beginCommand(gate.client, line.trimEnd(), basis, terminal.pid));
          },
        };
      } else if (keys.includes("\x03")) this.flush();
      // A password must not come back as part of the agent's next line.
      if (isHidden) managed.input.clearPending();
      else commit(false);
      managed.ownership.touch();
      terminal.human.type(keys, {
        viewer: this,
        submitted: reader.kind === "shell" ? submitted : undefined,
        isHidden,
        delayedLines,
      });
    });
  }

  leave(): void {
    this.flush();
    this.managed.terminal.human.left(this);
  }

  flush(): void {
    if (this.#unrecorded) this.#record("", (event) => this.pipeline.tryAppend(event));
  }

  /** Keeps the typed password masked if the program prints it back. */
  #rememberSecret(): void {
    const [keys = ""] = this.#unrecorded.split(SUBMIT_KEYS, 1);
    const line: string[] = [];
    for (const key of keys.replace(PASTE_MARKS, "").split("\x15").at(-1) ?? "") {
      if (key === "\x7f" || key === "\b") line.pop();
      else line.push(key);
    }
    if (line.length >= MIN_SECRET_CHARS) this.managed.rememberSecret(line.join(""));
  }

  #record(submitted: string, append: (event: AuditEvent) => void): string {
    const { id: terminal, principal, owner } = this.managed;
    const mask = this.#isHidden ? (): string => PASSWORD_PLACEHOLDER : owner.mask;
    const input = mask(this.#unrecorded);
    this.#unrecorded = "";
    this.#isHidden = this.#hasCheckedEcho = false;
    const call = randomUUID();
    const line = submitted ? mask(submitted) : undefined;
    append({ type: "input", call, terminal, principal, ...this.human, input, submitted: line });
    return call;
  }
}
