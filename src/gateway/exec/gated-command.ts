import type { ApprovedLoss } from "../../approval/loss/approved-loss.js";
import { rulesBackedUpBy } from "../../policy/analyze/exec-request.js";
import type { Match } from "../../policy/verdict.js";
import type { DecisionBasis } from "../pipeline/plan.js";

/** Enough to tell whether the sandbox was in the way of a command that failed. */
const PROGRAMS_KEPT = 32;

export const isGranted = ({ id, paths = [] }: Match, granted: readonly Match[] = []): boolean =>
  granted.some((other) => other.id === id && paths.every((path) => other.paths?.includes(path)));

/** One command of a terminal, with all that it starts: what a human has said of it so far. */
export class GatedCommand {
  /** The last programs that it started. */
  readonly programsRun: (readonly string[])[] = [];
  /** Rules for which a human has already said no. */
  readonly refused = new Set<string>();
  readonly deletedSingly = new Set<string>();
  /** By rule, with the loss that the human was shown, if any. */
  readonly #approved = new Map<string, ApprovedLoss | undefined>();
  readonly #granted: Match[] = [];

  constructor(
    readonly text: string,
    readonly basis: Pick<DecisionBasis, "call" | "tool">,
    /** Files born from then on are its own. */
    readonly sinceNs: bigint,
  ) {}

  get hasCover(): boolean {
    return this.#approved.size + this.#granted.length > 0;
  }

  /** An approval covers its rules from here on. A standing grant, which nobody has just looked at, only on its paths. */
  cover(rules: readonly Match[], isGrant: boolean, loss?: ApprovedLoss): void {
    if (isGrant) this.#granted.push(...rules);
    else for (const { id } of rules) this.#approved.set(id, loss);
  }

  covers(match: Match): boolean {
    return this.#approved.has(match.id) || isGranted(match, this.#granted);
  }

  /** Those of `matches` that an approval covers, but that would lose more than it showed. Nothing if none could. */
  exceeding(matches: readonly Match[]): Promise<Match[]> | undefined {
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
