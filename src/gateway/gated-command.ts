import { rulesBackedUpBy } from "../policy/judging/programs.js";
import type { Match } from "../policy/verdict.js";
import type { Basis } from "./plan.js";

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
  readonly #approved = new Set<string>();
  readonly #granted: Match[] = [];

  constructor(
    readonly text: string,
    readonly basis: Pick<Basis, "call" | "tool">,
    /** Files born from then on are its own. */
    readonly sinceNs: bigint,
  ) {}

  get hasCover(): boolean {
    return this.#approved.size + this.#granted.length > 0;
  }

  /** An approval covers its rules from here on. A standing grant, which nobody has just looked at, only on its paths. */
  cover(rules: readonly Match[], isGrant: boolean): void {
    if (isGrant) this.#granted.push(...rules);
    else for (const { id } of rules) this.#approved.add(id);
  }

  covers(match: Match): boolean {
    return this.#approved.has(match.id) || isGranted(match, this.#granted);
  }

  noteProgram(argv: readonly string[]): void {
    for (const id of rulesBackedUpBy(argv)) this.#approved.add(id);
    if (this.programsRun.push(argv) > PROGRAMS_KEPT) this.programsRun.shift();
  }
}
