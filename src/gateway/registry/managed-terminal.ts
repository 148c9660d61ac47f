import type { EventEmitter } from "node:events";
import type { EnforcementStage } from "../../approval/placement.js";
import type { Recording } from "../../audit/recording/recording.js";
import { advice, NAME } from "../../common/advice.js";
import { InputRefusedError } from "../../common/errors.js";
import type { Remote } from "../../policy/request.js";
import type { TerminalPolicy } from "../../policy/strictness.js";
import type { Terminal } from "../../terminal/terminal.js";
import type { Client } from "../client.js";
import type { Elevation, ExecutionProfile } from "../elevation/confiner.js";
import type { TerminalGate } from "../exec/terminal-gate.js";
import { TerminalInput } from "../input/terminal-input.js";
import type { SshLoginQuestions } from "../secrets/ssh-login-questions.js";
import type { OpenArguments } from "../tools/open-arguments.js";
import type { TerminalChanges } from "../undo/terminal-changes.js";
import { ExitTracker } from "./exit-tracker.js";
import { KeyboardOwner } from "./keyboard-owner.js";
import type { OpenOptions } from "./open-options.js";
import { Ownership } from "./ownership.js";
import { type PersistedOwnership, persistedClientOf } from "./persisted-terminal.js";

/** What is fixed when a terminal opens. */
export interface TerminalSpec {
  readonly id: string;
  readonly name: string;
  readonly project: string | undefined;
  readonly createdAt: number;
  readonly remote?: Remote;
  /** The arguments that reconnect to a persistent SSH terminal. */
  readonly reopen?: OpenArguments;
  /** The policy that it was opened under. */
  readonly policy: TerminalPolicy;
  readonly profile: ExecutionProfile;
  readonly stages: readonly EnforcementStage[];
  readonly options: OpenOptions;
}

/** For viewers. The bytes of `output` are overwritten once its listeners return. */
export type TerminalEvents = EventEmitter<{ output: [Uint8Array]; change: []; notice: [string]; agentInput: [] }>;

/** A terminal with the gateway's state for it. Each part is changed only through its own methods. */
export class ManagedTerminal {
  readonly ownership: Ownership;
  readonly keyboard: KeyboardOwner;
  readonly input: TerminalInput;
  readonly exit = new ExitTracker();
  /** What humans have typed at its password prompts, which its scrollback may show. */
  readonly #secrets: Set<string>;
  #elevation: Elevation | undefined;

  constructor(
    readonly spec: TerminalSpec,
    readonly terminal: Terminal,
    readonly events: TerminalEvents,
    readonly gate: TerminalGate | undefined,
    /** Absent for a remote terminal. */
    readonly changes: TerminalChanges | undefined,
    readonly login: SshLoginQuestions | undefined,
    readonly recording: Recording | undefined,
    { owner, holder, secrets, label }: Partial<Omit<PersistedOwnership, "owner">> & { owner: Client },
  ) {
    this.ownership = new Ownership(owner, label, gate);
    this.keyboard = new KeyboardOwner(spec.name, holder);
    this.input = new TerminalInput(terminal);
    this.#secrets = new Set(secrets);
  }

  get id(): string {
    return this.spec.id;
  }

  get name(): string {
    return this.spec.name;
  }

  get owner(): Client {
    return this.ownership.owner;
  }

  get principal(): string {
    return this.owner.principal;
  }

  /** It still runs in tmux, but the connection to it is down. */
  get isLost(): boolean {
    return this.terminal.exitStatus?.isLost === true;
  }

  get outlivesClients(): boolean {
    return this.terminal.pane !== undefined || this.keyboard.keepsOpen;
  }

  /** Defined while an elevated command runs, which also receives what is typed. */
  get elevation(): Elevation | undefined {
    return this.#elevation && this.terminal.state === "running" ? this.#elevation : undefined;
  }

  get currentProfile(): ExecutionProfile {
    return this.elevation ?? this.spec.profile;
  }

  get currentStages(): readonly EnforcementStage[] {
    return this.elevation?.placement.enforcement ?? this.spec.stages;
  }

  setElevation(elevation: Elevation | undefined): void {
    this.#elevation = elevation;
  }

  assertAcceptsInput(): void {
    if (!this.spec.options.read_only) return;
    throw new InputRefusedError("invalid", this.name, {
      why: "It was opened read-only.",
      next: advice`Start one that takes input with ${NAME.open}.`,
    });
  }

  /** Masks `value` everywhere from here on, also under a later daemon that recovers the terminal. */
  rememberSecret(value: string): void {
    this.owner.typedSecrets.add(value);
    this.#secrets.add(value);
    this.persist();
  }

  /** Stores the changing state in the terminal's tmux pane, if it has one. */
  persist(): void {
    this.terminal.pane?.store("holder", {
      owner: persistedClientOf(this.owner),
      holder: this.keyboard.state,
      secrets: [...this.#secrets],
      label: this.ownership.label,
    } satisfies PersistedOwnership);
  }
}
