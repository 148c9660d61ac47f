import { readlinkSync } from "node:fs";
import { accessText, programName } from "../../approval/access-text.js";
import type { ApprovalRequest } from "../../approval/approval-request.js";
import type { Grant } from "../../approval/grants.js";
import type { HeldAction } from "../../approval/held-action.js";
import { tryOrUndefined } from "../../common/errors.js";
import { processArgv, processCwd } from "../../common/process/procfs.js";
import { ellipsize } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import type { PackageSource } from "../../policy/facts.js";
import { OlderWork } from "../../policy/host/older-work.js";
import type { AccessRequest, ConnectRequest, CredentialRequest } from "../../policy/request.js";
import type { Match, Verdict } from "../../policy/verdict.js";
import type { ExecutionProfile } from "../elevation/confiner.js";
import type { CommandHolds } from "../exec/command-holds.js";
import { execFactsOf } from "../exec/exec-facts.js";
import type { ExecOwner, GatedAccess } from "../exec/exec-owner.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { AccessLog, type AccessRuling } from "./access-log.js";

type WithoutProgram<Request> = Omit<Request, "tool" | "file" | "argv">;

/** What a program asks for. */
export type Access = WithoutProgram<ConnectRequest> | WithoutProgram<CredentialRequest>;

/** A process in a sandbox. Without `pid`, it is not known which. */
export interface Accessor {
  readonly pid: number | undefined;
  readonly root: number;
  readonly profile: ExecutionProfile;
  packageSources(request: ConnectRequest): Promise<readonly PackageSource[]>;
}

interface Decision {
  readonly verdict: Verdict<AccessRequest>;
  /** The matches that still need a human. */
  readonly open: readonly Match[];
  readonly grant?: Grant;
}

const POLICY_RELOAD_MS = 1000;
/** A page in a browser, or a script that tries one host after another, must not bury the human in questions. */
const MAX_OPEN_QUESTIONS = 5;
const MAX_DENIED_PER_COMMAND = 3;
const SHOWN_CHARS = 80;
/** The questions that a package source settles. */
const UNLISTED = ["judge.unlisted-name", "judge.local-service", "judge.bare-address"];

/** Judges, holds and records the connections and credential use of one terminal's or upstream server's programs. */
export class AccessGate {
  readonly log: AccessLog;
  #reloadedAt = 0;

  constructor(
    private readonly owner: ExecOwner,
    private readonly pipeline: Pipeline,
    private readonly holds: CommandHolds,
  ) {
    this.log = new AccessLog(owner, pipeline);
  }

  /**
   * Resolves to the rules that allow it, or to false. Rejects if the decision cannot be recorded. `signal` is only called
   * for if the answer must wait.
   */
  async decide(accessor: Accessor, access: Access, signal: () => AbortSignal): Promise<readonly Match[] | false> {
    const gated = this.#describe(accessor, access);
    let approval: ApprovalRequest | undefined;
    for (;;) {
      const { thawed } = this.pipeline;
      if (thawed) {
        const stop = signal();
        await thawed;
        if (stop.aborted) return false;
      }
      const { verdict, open, grant } = this.#judge(gated);
      if (verdict.decision === "allow") {
        this.log.record(gated, { decision: "allow", rules: verdict.rules, approval, grant });
        return verdict.rules;
      }
      if (verdict.decision === "deny") return this.#deny(gated, verdict, "The policy denies it.");
      if (gated.request.kind === "connect" && !gated.packageSources && open.some(({ id }) => UNLISTED.includes(id))) {
        const stop = signal();
        gated.packageSources = await accessor.packageSources(gated.request);
        if (stop.aborted) return false;
        continue;
      }
      const outcome = await this.#ask(gated, open, signal());
      if (signal().aborted) return false;
      if (outcome.kind === "refused")
        return this.#deny(gated, { rules: open, approval: outcome.approval }, outcome.why);
      if (outcome.kind === "approved") approval = outcome.approval;
      // The policy may have changed while the human was deciding.
      this.#reloadedAt = 0;
    }
  }

  /** Asks nobody, and records nothing. */
  wouldAllow(accessor: Accessor, access: Access): boolean {
    return this.#judge(this.#describe(accessor, access)).verdict.decision === "allow";
  }

  /** For a connection that was allowed, and then ended for what it sent. */
  noteCutOff(accessor: Accessor, access: Access, why: string): void {
    this.#deny(this.#describe(accessor, access), { rules: [], message: why }, why);
  }

  #describe({ pid, root, profile }: Accessor, access: Access): GatedAccess {
    const exec = { pid: pid ?? root, root };
    const origin = this.owner.originOf(exec, profile);
    const file = (pid && tryOrUndefined(() => readlinkSync(`/proc/${pid}/exe`))) || "";
    const { startedAs } = origin.process;
    const argv = pid && file ? (startedAs?.file === file ? startedAs.argv : processArgv(pid)) : [];
    const cwd = processCwd(exec.pid) ?? this.owner.client.workspace;
    return { exec, origin, profile, cwd, request: { ...access, tool: origin.command.basis.tool, file, argv } };
  }

  #judge(gated: GatedAccess): Decision {
    const { exec, origin, profile, request, cwd, packageSources } = gated;
    const { client } = this.owner;
    const { command } = origin;
    if (performance.now() - this.#reloadedAt > POLICY_RELOAD_MS) {
      client.reloadPolicy();
      this.#reloadedAt = performance.now();
    }
    const use = request.kind === "credential" ? request.use : undefined;
    const isApprovedToken = use?.type === "token" && command.approvedTokens.has(use.name);
    let grant: Grant | undefined;
    const approved = (match: Match): boolean => {
      if (command.isApproved(match) || (isApprovedToken && match.id === "judge.token")) return true;
      const covering = this.pipeline.holds.grantCovering(client, this.#actionOf(gated, [match]));
      grant ??= covering;
      return covering !== undefined;
    };
    const zones = profile.confinement?.zones;
    const facts = execFactsOf(exec, command, client, new OlderWork(command.sinceNs), zones);
    const given = profile.agent?.facts;
    const agent = given && !this.owner.isAgentItself?.(origin) ? { ...given, hostRole: undefined } : given;
    const context = { exec: facts, agent, approved, zones, packageSources };
    const verdict = this.pipeline.judge.request(client, request, cwd, context);
    const isOpen = (match: Match): boolean => match.decision === "ask" && !approved(match);
    return { verdict, grant, open: verdict.decision === "ask" ? verdict.rules.filter(isOpen) : [] };
  }

  #actionOf({ request, cwd, origin }: GatedAccess, rules: readonly Match[], parents: string[] = []): HeldAction {
    const { client, terminal } = this.owner;
    return {
      principal: client.principal,
      workspace: client.workspace,
      terminal,
      cwd,
      request,
      policyHash: client.policy.hash,
      rules,
      placement: { kind: "in_place", enforcement: [], extras: [], prepared: [] },
      origin: { command: origin.command.text, parents },
    };
  }

  /** ssh would log in next, so one question covers both. */
  #withLogin(gated: GatedAccess, rules: readonly Match[]): [GatedAccess, readonly Match[]] {
    const { request } = gated;
    if (request.kind !== "connect" || programName(request) !== "ssh") return [gated, rules];
    const { tool, file, argv, host, port } = request;
    const use = { type: "ssh", host, port } as const;
    const login: GatedAccess = { ...gated, request: { kind: "credential", tool, file, argv, use } };
    const { open } = this.#judge(login);
    return open.length > 0 ? [login, [...rules, ...open]] : [gated, rules];
  }

  #ask(given: GatedAccess, asking: readonly Match[], signal: AbortSignal): ReturnType<CommandHolds["ask"]> {
    const [gated, rules] = this.#withLogin(given, asking);
    const { placement, parents, resultAfterAnswer } = this.owner.prepareHold(gated, []);
    const { command } = gated.origin;
    const waiting = this.holds.pending().filter(([{ action }]) => action.rules.some(({ subject }) => subject));
    const whyNotAsk =
      command.deniedAccesses >= MAX_DENIED_PER_COMMAND
        ? `A human has denied ${MAX_DENIED_PER_COMMAND} of this command's requests, and is not asked again.`
        : waiting.length >= MAX_OPEN_QUESTIONS
          ? `It needs a human, who has ${MAX_OPEN_QUESTIONS} such requests to answer first.`
          : undefined;
    return this.holds.ask({
      client: this.owner.client,
      command,
      action: { ...this.#actionOf(gated, rules, [...parents]), placement },
      resultAfterAnswer,
      mayShare: true,
      whyNotAsk,
      signal,
      record: (approval) => this.log.record(gated, { decision: "ask", rules, approval }),
      onHold: (approval) => this.owner.onHold(approval, command),
    });
  }

  #deny(gated: GatedAccess, ruling: Omit<AccessRuling, "decision">, why: string): false {
    const { request, origin, exec } = gated;
    const { rules, approval, message } = ruling;
    tryOrUndefined(() => this.log.record(gated, { decision: "deny", rules, approval, message }));
    const program = ellipsize(printable(this.owner.client.mask(programName(request))), SHOWN_CHARS);
    const access = this.owner.client.mask(accessText(request));
    this.owner.onRefusal({ pid: exec.pid, program, access, why, command: origin.command, match: rules[0], approval });
    return false;
  }
}
