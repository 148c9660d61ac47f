import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../common/errors.js";
import { restricts } from "../merge/tightening.js";
import type { Policy } from "../policy.js";
import { FileStamps } from "./file-stamps.js";
import { loadSources } from "./load-policy.js";
import type { PolicyInputs } from "./sources.js";
import { type PolicySources, readSources } from "./sources.js";
import { recordSeen } from "./trust-store.js";

/**
 * The policy according to the current files. It checks them on each call instead of watching them, because a watcher's
 * event may arrive after a call that should have seen the edit.
 */
export class LivePolicy {
  #stamps = new FileStamps();
  /** The sources of the current policy or error. Unset if reading failed, or the project's trust record had to be written. */
  #sources: PolicySources | undefined;
  /** The system, user and flag files that the current policy came from. */
  #humanSources: unknown;
  #policy: Policy;
  /** Why the last edit is not in effect, as of the last `current()`. */
  error: string | undefined;

  /** Throws if the first load fails. `onChange` is called for each later change of the policy, its warnings or the error. */
  constructor(
    private readonly inputs: PolicyInputs,
    private readonly onChange: (policy: Policy, error: string | undefined) => void,
  ) {
    this.#policy = this.#load(readSources(inputs, this.#stamps));
  }

  /** Returns the same object until something changes. */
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
    this.#humanSources = humanSourcesOf(sources);
    return policy;
  }

  #adopt(policy: Policy): void {
    if (!isDeepStrictEqual(shownOf(policy), shownOf(this.#policy))) this.#policy = policy;
  }

  /**
   * An agent that breaks the project layer must not block a human's edits to the other layers. The project's
   * restrictions are in the trust store, so they still apply without its files.
   */
  #applyHumanEdits(): void {
    try {
      const sources = readSources(this.inputs, this.#stamps, { skipProject: true });
      if (isDeepStrictEqual(humanSourcesOf(sources), this.#humanSources)) return;
      this.#adopt(loadSources(this.inputs, sources).policy);
      this.#humanSources = humanSourcesOf(sources);
    } catch (error) {
      // Report this error instead of the project's: the human who made the edit is waiting for it.
      this.error = messageOf(error);
    }
  }

  #reload(): void {
    const [policy, error, before] = [this.#policy, this.error, this.#sources];
    this.#stamps = new FileStamps();
    this.#sources = undefined;
    try {
      const sources = readSources(this.inputs, this.#stamps);
      this.#sources = sources;
      if (isDeepStrictEqual(sources, before)) return;
      this.#adopt(this.#load(sources));
      this.error = undefined;
    } catch (error) {
      this.error = messageOf(error);
      this.#applyHumanEdits();
    }
    if (this.#policy !== policy || this.error !== error) this.onChange(this.#policy, this.error);
  }
}

const humanSourcesOf = ({ system, user, flag }: PolicySources): unknown => [system, user, flag];

/** Compared instead of the hash, which omits the sources and warnings that a human sees. */
const shownOf = ({ rules, ...rest }: Policy): unknown => [rest, rules.all.map(({ source }) => source)];
