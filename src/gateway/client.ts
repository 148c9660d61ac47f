import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { AuditLog } from "../audit/write/audit-log.js";
import { type Account, runAsUser } from "../common/impersonation.js";
import { type Environment, homeOf } from "../common/locations.js";
import type { AgentIdentity } from "../identity/principal.js";
import { filterEnvironment } from "../policy/environment-filter.js";
import { LivePolicy } from "../policy/load/live-policy.js";
import type { PolicyInputs } from "../policy/load/load-policy.js";
import type { Policy } from "../policy/policy.js";
import { createRedactor } from "../redact/create-redactor.js";
import { packageManagerSecretsIn } from "../redact/package-manager-secrets.js";
import type { Redactor } from "../redact/redactor.js";
import type { ShownMasks } from "../redact/shown-masks.js";
import type { TypedSecrets } from "../redact/typed-secrets.js";
import type { MachineSupport } from "../sandbox/machine-support.js";
import { type Enforcement, enforcementFor } from "./enforcement.js";
import { reachableSecretsOf, upstreamSecretsOf } from "./upstream/resolved-upstream.js";

/** What follows from a client's variables under one policy. */
interface PolicyState {
  readonly policy: Policy;
  readonly keptEnv: Readonly<Record<string, string>>;
  readonly droppedNames: readonly string[];
  readonly redactor: Redactor;
  readonly upstreamRedactor: Redactor;
  readonly layers: Enforcement;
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
  readonly relay: AgentIdentity["relay"];
  readonly workspace: string;
  readonly home: string;
  readonly env: Environment;
  readonly typedSecrets: TypedSecrets;
  readonly shownMasks: ShownMasks;
  isDisconnected = false;
  callsInFlight = 0;
  /** Hears that an edit has changed its policy. */
  onPolicyChange: (() => void) | undefined;
  readonly #livePolicy: LivePolicy;
  #surroundings: PolicyState;

  constructor(
    caller: AgentIdentity,
    readonly inputs: PolicyInputs,
    private readonly machine: MachineSupport,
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
      this.onPolicyChange?.();
    });
    this.#surroundings = this.#surroundingsUnder(this.#livePolicy.current());
    this.#report("loaded");
  }

  /** Takes up any edit to the policy files. Called before each judgement. */
  reloadPolicy(): void {
    this.runAsUser(() => this.#livePolicy.current());
  }

  /** On a service, `work` and all that follows from it has the rights of this client's user. */
  runAsUser<T>(work: () => T): T {
    return runAsUser(this.account, work);
  }

  get policy(): Policy {
    return this.#surroundings.policy;
  }

  /** Why the files on disk are not the policy in force. */
  get policyError(): string | undefined {
    return this.#livePolicy.error;
  }

  get keptEnv(): PolicyState["keptEnv"] {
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

  get enforcement(): Enforcement {
    return this.#surroundings.layers;
  }

  readonly mask = (text: string): string => this.redactor.mask(text);

  #surroundingsUnder(policy: Policy): PolicyState {
    const { kept, dropped } = filterEnvironment(this.env, policy.settings);
    const secrets = [...Object.values(dropped), ...packageManagerSecretsIn(this.home)];
    const redactorWith = (more: string[]): Redactor =>
      createRedactor([...secrets, ...more], this.typedSecrets, (masks) => this.shownMasks.add(this.workspace, masks));
    const [reachable, all] = [reachableSecretsOf(policy, this), upstreamSecretsOf(policy, this)];
    const redactor = redactorWith(reachable);
    const upstreamRedactor = isDeepStrictEqual(reachable, all) ? redactor : redactorWith(all);
    const layers = enforcementFor(this.machine, policy);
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
