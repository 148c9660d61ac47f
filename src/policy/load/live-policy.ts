import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../common/errors.js";
import { restricts } from "../merge/tightening.js";
import type { Policy } from "../policy.js";
import { FileStamps } from "./file-stamps.js";
import { loadSources, type PolicyInputs } from "./load-policy.js";
import { type PolicySources, readSources } from "./sources.js";
import { recordSeen } from "./trust-store.js";

/**
 * The policy as its files stand now. It looks at them on each call in place of watching them, since a watcher's
 * news may come after the call that should have met the edit.
 */
export class LivePolicy {
  #stamps = new FileStamps();
  /** What the present policy or fault was made from. Unset when reading failed, or the project's record was due a write. */
  #sources: PolicySources | undefined;
  /** The files of people that the present policy was made from. */
  #people: unknown;
  #policy: Policy;
  #fault: string | undefined;

  /** Throws on a bad start. `onChange` hears each later change of the policy, its warnings or the fault. */
  constructor(
    private readonly inputs: PolicyInputs,
    private readonly onChange: (policy: Policy, fault: string | undefined) => void,
  ) {
    this.#policy = this.#load(readSources(inputs, this.#stamps));
  }

  /** Why the last edit is not in force, as of the last `current()`. */
  get error(): string | undefined {
    return this.#fault;
  }

  /** The same object for as long as nothing changes. */
  current(): Policy {
    if (!this.#sources || this.#stamps.mayHaveChanged()) this.#reload();
    return this.#policy;
  }

  #load(sources: PolicySources): Policy {
    this.#sources = sources;
    const { policy, project } = loadSources(this.inputs, sources);
    if (project.hasUnrecordedRestrictions) {
      this.#sources = undefined;
      recordSeen(this.inputs, [...project.removed, ...project.statements.filter(restricts)]);
    }
    this.#people = humanSourcesOf(sources);
    return policy;
  }

  #adopt(policy: Policy): void {
    if (!isDeepStrictEqual(shownOf(policy), shownOf(this.#policy))) this.#policy = policy;
  }

  /**
   * An agent that breaks the project layer must not keep a person's edits out of force. The layer's restrictions are
   * on record, and hold without its files.
   */
  #takeEditsOfPeople(): void {
    try {
      const sources = readSources(this.inputs, this.#stamps, { skipProject: true });
      if (isDeepStrictEqual(humanSourcesOf(sources), this.#people)) return;
      this.#adopt(loadSources(this.inputs, sources).policy);
      this.#people = humanSourcesOf(sources);
    } catch (error) {
      // The person's own fault is the one that they are waiting to hear of.
      this.#fault = messageOf(error);
    }
  }

  #reload(): void {
    const [policy, fault, before] = [this.#policy, this.#fault, this.#sources];
    this.#stamps = new FileStamps();
    this.#sources = undefined;
    try {
      const sources = readSources(this.inputs, this.#stamps);
      this.#sources = sources;
      if (isDeepStrictEqual(sources, before)) return;
      this.#adopt(this.#load(sources));
      this.#fault = undefined;
    } catch (error) {
      this.#fault = messageOf(error);
      this.#takeEditsOfPeople();
    }
    if (this.#policy !== policy || this.#fault !== fault) this.onChange(this.#policy, this.#fault);
  }
}

const humanSourcesOf = ({ system, user, flag }: PolicySources): unknown => [system, user, flag];

/** The hash leaves out sources and warnings, which a person still sees. */
const shownOf = ({ rules, ...rest }: Policy): unknown => [rest, rules.all.map(({ source }) => source)];
