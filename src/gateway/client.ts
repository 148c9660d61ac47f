import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { AuditLog } from "../audit/log.js";
import { type Account, actingAs } from "../common/acting.js";
import { type Environment, homeOf } from "../common/locations.js";
import type { Caller } from "../identity/principal.js";
import { filterEnvironment } from "../policy/environment.js";
import { LivePolicy } from "../policy/live-policy.js";
import type { PolicyInputs } from "../policy/load.js";
import type { Policy } from "../policy/policy.js";
import { createRedactor } from "../redact/create-redactor.js";
import type { Redactor } from "../redact/redactor.js";
import { registrySecretsIn } from "../redact/registry-secrets.js";
import type { ShownMasks } from "../redact/shown-masks.js";
import type { TypedSecrets } from "../redact/typed-secrets.js";
import type { Machine } from "../sandbox/machine.js";
import { type Layers, layersOf } from "./enforcement.js";
import { reachableSecretsOf, upstreamSecretsOf } from "./upstream-target.js";

/** What follows from a client's variables under one policy. */
interface Surroundings {
  readonly policy: Policy;
  readonly keptEnv: Readonly<Record<string, string>>;
  readonly droppedNames: readonly string[];
  readonly redactor: Redactor;
  readonly upstreamRedactor: Redactor;
  readonly layers: Layers;
}

/** What all of one user's clients share. */
export interface SecretMemory {
  readonly typed: TypedSecrets;
  readonly shown: ShownMasks;
}

/** One connection of an agent: who it is, where it works, and its policy. */
export class Client {
  readonly principal: string;
  readonly person: string;
  readonly account: Account | undefined;
  readonly relay: Caller["relay"];
  readonly workspace: string;
  readonly home: string;
  readonly env: Environment;
  readonly typedSecrets: TypedSecrets;
  readonly shownMasks: ShownMasks;
  hasLeft = false;
  callsInFlight = 0;
  /** Hears that an edit has changed its policy. */
  onPolicy: (() => void) | undefined;
  readonly #livePolicy: LivePolicy;
  #surroundings: Surroundings;

  constructor(
    caller: Caller,
    readonly inputs: PolicyInputs,
    private readonly machine: Machine,
    private readonly audit: AuditLog,
    secrets: SecretMemory,
    readonly logger: Logger,
    readonly urlOf: (terminal: string) => string | undefined,
  ) {
    this.principal = caller.principal;
    this.person = caller.person;
    this.account = caller.account;
    this.relay = caller.relay;
    this.workspace = inputs.workspace;
    this.home = homeOf(inputs.env);
    this.env = inputs.env;
    this.typedSecrets = secrets.typed;
    this.shownMasks = secrets.shown;
    this.#livePolicy = new LivePolicy(inputs, (policy, fault) => {
      this.#surroundings = this.#surroundingsUnder(policy);
      this.#report(fault ? "fault" : "reloaded", fault);
      this.onPolicy?.();
    });
    this.#surroundings = this.#surroundingsUnder(this.#livePolicy.current());
    this.#report("loaded");
  }

  /** Takes up any edit to the policy files. Called before each judgement. */
  refresh(): void {
    this.act(() => this.#livePolicy.current());
  }

  /** On a service, `work` and all that follows from it has the rights of this client's user. */
  act<T>(work: () => T): T {
    return actingAs(this.account, work);
  }

  get policy(): Policy {
    return this.#surroundings.policy;
  }

  /** Why the files on disk are not the policy in force. */
  get policyFault(): string | undefined {
    return this.#livePolicy.fault;
  }

  get keptEnv(): Surroundings["keptEnv"] {
    return this.#surroundings.keptEnv;
  }

  get droppedNames(): readonly string[] {
    return this.#surroundings.droppedNames;
  }

  get redactor(): Redactor {
    return this.#surroundings.redactor;
  }

  /** For what a server sends, which may echo the credentials that it was given. */
  get upstreamRedactor(): Redactor {
    return this.#surroundings.upstreamRedactor;
  }

  get layers(): Layers {
    return this.#surroundings.layers;
  }

  readonly mask = (text: string): string => this.redactor.mask(text);

  #surroundingsUnder(policy: Policy): Surroundings {
    const { kept, dropped } = filterEnvironment(this.env, policy.settings);
    const secrets = [...Object.values(dropped), ...registrySecretsIn(this.home)];
    const redactorWith = (more: string[]): Redactor =>
      createRedactor([...secrets, ...more], this.typedSecrets, (masks) => this.shownMasks.add(this.workspace, masks));
    const [reachable, all] = [reachableSecretsOf(policy, this), upstreamSecretsOf(policy, this)];
    const redactor = redactorWith(reachable);
    const upstreamRedactor = isDeepStrictEqual(reachable, all) ? redactor : redactorWith(all);
    const layers = layersOf(this.machine, policy);
    return { policy, keptEnv: kept, droppedNames: Object.keys(dropped), redactor, upstreamRedactor, layers };
  }

  #report(state: "loaded" | "reloaded" | "fault", message?: string): void {
    const { principal, workspace, policy } = this;
    const { level, hash, files } = policy;
    this.audit.tryAppend({
      type: "policy",
      state,
      principal,
      workspace,
      level,
      policy: hash,
      files: [...files],
      message,
    });
    this.logger.level = policy.settings.log.level;
    this.logger[message ? "error" : "info"]({ workspace, files, fault: message }, `policy ${state}`);
  }
}
