import { basename } from "node:path";
import { countLoss } from "../../approval/loss/count-loss.js";
import type { UndoIndex } from "../../approval/loss/undo-index.js";
import type { ExecFacts } from "../../policy/facts.js";
import { OlderWork } from "../../policy/host/older-work.js";
import type { Decision, Match } from "../../policy/verdict.js";
import type { PathZones } from "../../sandbox/zones.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { execFactsOf } from "./exec-facts.js";
import type { ExecOwner, GatedProgram } from "./exec-owner.js";
import { isGranted } from "./gated-command.js";

export interface ProgramVerdict {
  readonly decision: Decision;
  /** For `ask`, only the matches that still need approval. */
  readonly rules: readonly Match[];
}

const includesRule = (matches: readonly Match[] | undefined, { id }: Match): boolean =>
  !!matches?.some((match) => match.id === id);

/** gh and glab name themselves as the helper of the git that they start. In a sandbox, they have only a placeholder. */
const givesPlaceholder = ({ id }: Match, { exec: { argv }, profile }: GatedProgram): boolean =>
  id === "credentials.tool-token" &&
  !!profile.confinement &&
  /^(?:gh|glab) auth git-credential get$/.test([basename(argv[0] ?? ""), ...argv.slice(1)].join(" "));

/**
 * The policy's verdict, adjusted for what the program would destroy. An approval of its command does not cover a greater
 * loss than the human saw, and a git command that would lose nothing needs none. It is judged again after each count.
 */
export function judgeProgram(
  program: GatedProgram,
  owner: ExecOwner,
  pipeline: Pipeline,
  isJustApproved: boolean,
): ProgramVerdict | Promise<ProgramVerdict> {
  const { exec, origin } = program;
  const zones = program.profile.confinement?.zones;
  const agent = program.profile.agent?.facts;
  const { request, cwd, isRewritten } = asJudged(program, owner);
  const olderWork = new OlderWork(origin.command.sinceNs);

  function judge(exceeding?: Match[], lossless?: Match[]): ProgramVerdict | Promise<ProgramVerdict> {
    if (program.isGone) return { decision: "deny", rules: [] };
    const { client, thawed } = owner;
    if (thawed) return thawed.then(() => judge(exceeding, lossless));
    const facts = execFactsOf(exec, origin.command, client, olderWork, zones);
    const approved = (match: Match): boolean =>
      (origin.command.isApproved(match) && !includesRule(exceeding, match)) ||
      isGranted(match, origin.process.granted) ||
      owner.isExempt(match, origin) ||
      givesPlaceholder(match, program) ||
      includesRule(lossless, match);
    const verdict = pipeline.judge.request(client, request, cwd, { exec: facts, agent, approved, zones });
    const asking = verdict.decision === "allow" && verdict.rules.length === 0 ? undefined : olderWork.askGit();
    if (asking) return asking.then(() => judge(exceeding, lossless));
    if (verdict.decision === "deny") return verdict;
    const recounting = exceeding ? undefined : origin.command.exceedingApprovedLoss(verdict.rules);
    if (recounting) return recounting.then((found) => judge(found, lossless));
    if (verdict.decision === "allow") return verdict;
    const rules = verdict.rules.filter((match) => match.decision === "ask" && !approved(match));
    // A rewritten path may resolve to another repository than the real one, so its count would prove nothing.
    if (lossless || isRewritten) return { decision: "ask", rules };
    return losslessMatches(rules, facts, pipeline.holds.undoIndexOf(client), zones).then((found) =>
      judge(exceeding, found),
    );
  }
  return judge(isJustApproved ? [] : undefined);
}

function asJudged({ request, exec: { cwd } }: GatedProgram, owner: ExecOwner) {
  const argv = owner.judgedArgv?.(request);
  if (argv) return { request: { ...request, argv }, cwd, isRewritten: true };
  const rewrite = owner.judgedAs;
  if (!rewrite || [cwd, request.file, ...request.argv].every((text) => rewrite(text) === text)) {
    return { request, cwd, isRewritten: false };
  }
  const rewritten = { ...request, file: rewrite(request.file), argv: request.argv.map(rewrite) };
  return { request: rewritten, cwd: rewrite(cwd), isRewritten: true };
}

/** The matches about a repository's work under which nothing would be lost: it is in scratch, or has no such work. */
async function losslessMatches(
  rules: readonly Match[],
  facts: ExecFacts,
  undo: UndoIndex,
  zones?: PathZones,
): Promise<Match[]> {
  const losesNothing = async (match: Match): Promise<boolean> => {
    const { loses, paths = [], targets = [] } = match;
    if (loses === undefined || loses === "files" || paths.length === 0) return false;
    // Without known targets, the directory does not identify the work tree.
    if (targets.length === 0 || targets.some(({ kind }) => kind === "unknown")) return false;
    if (paths.every((path) => zones?.accessAt(path) === "scratch" || !facts.containsOlderWork(path))) return true;
    const { loss } = await countLoss([match], undefined, undo);
    return loss.every(({ complete, files }) => complete && files === 0);
  };
  const verdicts = await Promise.all(rules.map(losesNothing));
  return rules.filter((_, at) => verdicts[at]);
}
