import type { ApprovedLoss } from "../../approval/loss/approved-loss.js";
import { rulesBackedUpBy } from "../../policy/analyze/exec-request.js";
import type { Match } from "../../policy/verdict.js";
import type { DecisionBasis } from "../pipeline/plan.js";

/** Enough to tell whether the sandbox caused a command to fail. */
const PROGRAMS_KEPT = 32;

/** An answer covers a rule or, for a connection or a credential, only that rule's subject. */
export const answerKeyOf = ({ id, subject }: Match): string => (subject === undefined ? id : `${id} ${subject}`);

export const isGranted = ({ id, paths = [] }: Match, granted: readonly Match[] = []): boolean =>
  granted.some((other) => other.id === id && paths.every((path) => other.paths?.includes(path)));

/** A terminal's command or an upstream call, with all that it starts, and what humans have approved or denied for it. */
export class GatedCommand {
  /** The last programs that it started. */
  readonly programsRun: (readonly string[])[] = [];
  /** By `answerKeyOf`. */
  readonly deniedRules = new Set<string>();
  /** How many of its connections and uses of credentials a human has denied. */
  deniedAccesses = 0;
  /** The names of the tokens that its approvals cover. */
  readonly approvedTokens = new Set<string>();
  readonly deletedSingly = new Set<string>();
  /** By `answerKeyOf`, with the loss that the human was shown, if any. */
  readonly #approved = new Map<string, ApprovedLoss | undefined>();
  readonly #granted: Match[] = [];

  constructor(
    readonly text: string,
    readonly basis: Pick<DecisionBasis, "call" | "tool">,
    /** Files created from this time on count as its own. */
    public sinceNs: bigint,
  ) {}

  get hasApprovals(): boolean {
    return this.#approved.size + this.#granted.length > 0;
  }

  /** An approval covers its rules from now on. A standing grant, which nobody just reviewed, covers only its paths. */
  approve({ approved, isGrant, loss }: Pick<DecisionBasis, "approved" | "isGrant" | "loss">): this {
    for (const name of approved.flatMap(({ needs }) => needs?.token ?? [])) this.approvedTokens.add(name);
    if (isGrant) this.#granted.push(...approved);
    else for (const match of approved) this.#approved.set(answerKeyOf(match), loss);
    return this;
  }

  isApproved(match: Match): boolean {
    // A rule on a host matches both a command and its connection there, and one approval covers both.
    return this.#approved.has(match.id) || this.#approved.has(answerKeyOf(match)) || isGranted(match, this.#granted);
  }

  /** The approved `matches` that would lose more than the human was shown. Undefined if there is nothing to recount. */
  exceedingApprovedLoss(matches: readonly Match[]): Promise<Match[]> | undefined {
    const counted = matches.filter(({ id, targets }) => targets && this.#approved.get(id));
    if (counted.length === 0) return undefined;
    const startMs = Number(this.sinceNs) / 1e6;
    const checks = counted.map((match) => this.#approved.get(match.id)?.isExceededBy(match, startMs));
    return Promise.all(checks).then((exceeds) => counted.filter((_, at) => exceeds[at]));
  }

  noteProgram(argv: readonly string[]): void {
    for (const id of rulesBackedUpBy(argv)) this.#approved.set(id, undefined);
    if (this.programsRun.push(argv) > PROGRAMS_KEPT) this.programsRun.shift();
  }
}
