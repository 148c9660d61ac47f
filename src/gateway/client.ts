import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { AuditLog } from "../audit/write/audit-log.js";
import { type Account, runAsUser } from "../common/impersonation.js";
import { type Environment, homeOf } from "../common/locations.js";
import type { AgentIdentity } from "../identity/principal.js";
import { filterEnvironment } from "../policy/environment-filter.js";
import { LivePolicy } from "../policy/load/live-policy.js";
import type { PolicyInputs } from "../policy/load/sources.js";
import type { Policy } from "../policy/policy.js";
import { rulesForValues } from "../redact/known-values.js";
import type { Mask } from "../redact/masks.js";
import { packageManagerSecretsIn } from "../redact/package-manager-secrets.js";
import { createRedactor, type Redactor } from "../redact/redactor.js";
import type { ShownMasks } from "../redact/shown-masks.js";
import type { TypedSecrets } from "../redact/typed-secrets.js";
import type { MachineSupport } from "../sandbox/machine-support.js";
import { type Enforcement, enforcementFor } from "./enforcement.js";
import { fileSecretRules } from "./masks/file-secret-rules.js";
import { reachableSecretsOf, upstreamSecretsOf } from "./upstream/resolved-upstream.js";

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
  // These are replaced together, whenever the policy changes.
  declare readonly policy: Policy;
  declare readonly enforcement: Enforcement;
  declare readonly keptEnv: Readonly<Record<string, string>>;
  declare readonly droppedNames: readonly string[];
  /** The values that `redactor` masks. */
  declare readonly secretValues: readonly string[];
  declare readonly redactor: Redactor;
  /** For what an upstream server sends, which may echo the credentials that it was given. */
  declare readonly upstreamRedactor: Redactor;
  isDisconnected = false;
  callsInFlight = 0;
  /** Called when an edit has changed its policy. */
  onPolicyChange: (() => void) | undefined;
  readonly #livePolicy: LivePolicy;
  readonly #isWrapped: boolean | undefined;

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
    this.#isWrapped = caller.isWrapped;
    this.workspace = inputs.workspace;
    this.home = homeOf(inputs.env);
    this.env = inputs.env;
    this.typedSecrets = secrets.typed;
    this.shownMasks = secrets.shown;
    this.#livePolicy = new LivePolicy(inputs, (policy, error) => {
      this.#applyPolicy(policy);
      this.#report(error ? "fault" : "reloaded", error);
      this.onPolicyChange?.();
    });
    this.#applyPolicy(this.#livePolicy.current());
    this.#report("loaded");
  }

  /** Picks up any edit to the policy files. Called before judging. */
  reloadPolicy(): void {
    this.runAsUser(() => this.#livePolicy.current());
  }

  /** On a service, `work` and all its asynchronous continuations run as this client's user. */
  runAsUser<T>(work: () => T): T {
    return runAsUser(this.account, work);
  }

  /** Why the files on disk are not the policy in force. */
  get policyError(): string | undefined {
    return this.#livePolicy.error;
  }

  readonly mask = (text: string): string => this.redactor.mask(text);

  /** Masks a token that a broker has fetched, unless it is masked already or too plain to be. */
  rememberToken(value: string): void {
    const isKnown = this.secretValues.includes(value) || this.typedSecrets.values.includes(value);
    if (!isKnown && rulesForValues([value]).length > 0) this.typedSecrets.add(value);
  }

  #applyPolicy(policy: Policy): void {
    const { kept, dropped } = filterEnvironment(this.env, policy.settings);
    const secrets = [...Object.values(dropped), ...packageManagerSecretsIn(this.home)];
    const onShown = (masks: Mask[]): void => this.shownMasks.add(this.workspace, masks);
    const fileRules = this.runAsUser(() => fileSecretRules(policy, this.workspace, this.home));
    const redactorWith = (more: string[]): Redactor =>
      createRedactor([...secrets, ...more], this.typedSecrets, onShown, fileRules);
    const [reachable, all] = [reachableSecretsOf(policy, this), upstreamSecretsOf(policy, this)];
    const redactor = redactorWith(reachable);
    const upstreamRedactor = isDeepStrictEqual(reachable, all) ? redactor : redactorWith(all);
    const enforcement = enforcementFor(this.machine, policy, this.#isWrapped);
    const droppedNames = Object.keys(dropped);
    const secretValues = [...secrets, ...reachable];
    const state = { policy, enforcement, keptEnv: kept, droppedNames, secretValues, redactor, upstreamRedactor };
    Object.assign(this, state satisfies Partial<Client>);
  }

  #report(state: "loaded" | "reloaded" | "fault", message?: string): void {
    const { principal, workspace, policy } = this;
    const { level, hash } = policy;
    const files = [...policy.files];
    this.audit.tryAppend({ type: "policy", state, principal, workspace, level, policy: hash, files, message });
    this.logger.level = policy.settings.log.level;
    this.logger[message ? "error" : "info"]({ workspace, files, fault: message }, `policy ${state}`);
  }
}
