import { join } from "node:path";
import type { Logger } from "pino";
import type { Approval } from "../approval/approval.js";
import { Grants } from "../approval/grants.js";
import { ApprovalQueue } from "../approval/queue.js";
import type { AuditLog } from "../audit/write/audit-log.js";
import { sha256 } from "../common/digests.js";
import type { GateError } from "../common/errors.js";
import { runAsUser } from "../common/impersonation.js";
import type { Locations } from "../common/locations.js";
import { type AgentIdentity, quotaKeyOf, subjectOf } from "../identity/principal.js";
import { CallRateLimiter } from "../limits/call-rate-limiter.js";
import type { PolicyInputs } from "../policy/load/load-policy.js";
import { ShownMasks } from "../redact/shown-masks.js";
import { TypedSecrets } from "../redact/typed-secrets.js";
import type { MachineSupport } from "../sandbox/machine-support.js";
import { ScratchFolders } from "../sandbox/scratch-folders.js";
import { serverOf } from "../upstream/exposed-names.js";
import { CallRunner } from "./call-runner.js";
import { Client, type SecretMemory } from "./client.js";
import { Confiner } from "./elevation/confiner.js";
import { Freezer } from "./freezer.js";
import { type ClientDialog, type ConfirmArguments, ConfirmTool } from "./human/confirm-tool.js";
import { OperatorApi } from "./human/operator-api.js";
import { OperatorTerminals } from "./human/operator-terminals.js";
import { ownDirectoriesOf } from "./pipeline/facts.js";
import { Holds } from "./pipeline/holds.js";
import { Pipeline } from "./pipeline/pipeline.js";
import type { Call } from "./pipeline/plan.js";
import { PlanJudge } from "./pipeline/plan-judge.js";
import { detailsOf, type TerminalDetails } from "./registry/terminal-details.js";
import { TerminalFactory } from "./registry/terminal-factory.js";
import { TerminalRegistry } from "./registry/terminal-registry.js";
import type { UserRuntimes } from "./registry/user-runtimes.js";
import type { Result } from "./result.js";
import { type SecretArguments, SecretRequests } from "./secrets/secret-requests.js";
import { serviceInputs } from "./service-inputs.js";
import { AdvanceApprovals } from "./tools/advance-approvals.js";
import { HandoffTools } from "./tools/handoff-tools.js";
import type { OpenArguments } from "./tools/open-arguments.js";
import { planOpen } from "./tools/plan-open.js";
import type { RunArguments } from "./tools/plan-run.js";
import { encodeInput, type SendArguments } from "./tools/plan-send.js";
import { type CloseArguments, STOPPING_SIGNALS, StopTools } from "./tools/stop-tools.js";
import { type TaskArguments, TaskRunner } from "./tools/task-runner.js";
import { type CheckArguments, type ListArguments, type ReadArguments, TerminalTools } from "./tools/terminal-tools.js";
import { methodName } from "./upstream/policy-requests.js";
import { notOffered, UpstreamCalls } from "./upstream/upstream-calls.js";
import { UpstreamLists } from "./upstream/upstream-lists.js";
import { Upstreams } from "./upstream/upstreams.js";
import type { WaitArguments } from "./wait-arguments.js";

/** The one way in. Every method counts the call against its limits, and returns a result instead of throwing. */
export class Gateway {
  readonly operatorApi: OperatorApi;
  readonly terminals: TerminalRegistry;
  readonly userRuntimes: UserRuntimes;
  readonly upstreams: Upstreams;
  readonly upstreamLists: UpstreamLists;
  /** Where a human can watch a terminal. */
  urlOf: (terminal: string) => string | undefined = () => undefined;
  /** Hears of each call that has its answer. */
  onAnswer: (tool: string, result: Result, elapsedMs: number) => void = () => undefined;
  readonly rateLimiter = new CallRateLimiter();
  readonly #queue: ApprovalQueue;
  readonly #pipeline: Pipeline;
  readonly #tools: TerminalTools;
  readonly #stopping: StopTools;
  readonly #confirming: ConfirmTool;
  /** On a service, by subject. Shared there, they would tell one user whether a guess is another's password. */
  readonly #secretMemories = new Map<string, SecretMemory>();
  readonly #freezer: Freezer;
  readonly #secrets: SecretRequests;
  readonly #handing: HandoffTools;
  readonly #tokens: AdvanceApprovals;
  readonly #tasks: TaskRunner;
  readonly #upstreamCalls: UpstreamCalls;
  readonly #calls: CallRunner;

  constructor(
    private readonly locations: Locations,
    readonly machine: MachineSupport,
    private readonly audit: AuditLog,
    private readonly logger: Logger,
  ) {
    const grants = new Grants(join(locations.state, "grants.json"));
    const own = ownDirectoriesOf(locations);
    const confiner = new Confiner(own, new ScratchFolders(locations.state));
    this.#queue = new ApprovalQueue(
      (event) => audit.tryAppend(event),
      (principal) => quotaKeyOf(principal, !!locations.isService),
    );
    const holds = new Holds(this.#queue, grants);
    this.#pipeline = new Pipeline(new PlanJudge(own), holds, confiner, audit, () => this.#freezer);
    const starter = new TerminalFactory(locations, audit, logger, this.#pipeline, confiner);
    this.userRuntimes = starter.userRuntimes;
    this.terminals = new TerminalRegistry(starter, audit, logger, (caller, inputs) => this.connect(caller, inputs));
    this.#freezer = new Freezer(join(locations.state, "frozen.json"), this.terminals, audit);
    this.#calls = new CallRunner(this.rateLimiter, this.#freezer, audit, (...answer) => this.onAnswer(...answer));
    this.#secrets = new SecretRequests(this.terminals, this.#pipeline, this.#queue);
    this.#handing = new HandoffTools(this.terminals, this.#pipeline);
    const humans = new OperatorTerminals(this.terminals, this.#pipeline);
    this.operatorApi = new OperatorApi(
      this.#queue,
      grants,
      this.#pipeline,
      audit,
      this.#secrets,
      humans,
      this.#freezer,
    );
    this.#tokens = new AdvanceApprovals(this.#pipeline);
    this.#tasks = new TaskRunner(this.terminals, this.#pipeline);
    this.#tools = new TerminalTools(this.terminals, this.#pipeline, this.#tokens, locations.state);
    this.#stopping = new StopTools(this.terminals, audit);
    this.#confirming = new ConfirmTool(this.#queue, this.#pipeline, this.operatorApi, this.#tokens);
    this.upstreams = new Upstreams(
      { locations, pipeline: this.#pipeline, confiner, userRuntimes: this.userRuntimes },
      audit,
    );
    this.upstreamLists = new UpstreamLists(this.upstreams, this.#pipeline);
    this.#upstreamCalls = new UpstreamCalls(this.upstreams, this.upstreamLists, this.#pipeline);
    this.upstreams.setFrozen(!!this.#freezer.frozen);
    this.#freezer.on("change", () => this.upstreams.setFrozen(!!this.#freezer.frozen));
    const forget = ({ id }: { id: string }): void => {
      this.#queue.withdraw(({ action }) => action.terminal?.id === id);
      grants.endFor(id);
    };
    this.terminals.on("ended", forget).on("handed", forget);
  }

  /** Throws if the client's policy does not load. */
  connect(caller: AgentIdentity, given: PolicyInputs): Client {
    const { principal, account } = caller;
    const keeper = account ? subjectOf(principal) : "";
    const secrets = this.#secretMemories.get(keeper) ?? {
      typed: new TypedSecrets(),
      shown: new ShownMasks(join(this.locations.state, "masks", `${sha256(keeper)}.json`)),
    };
    this.#secretMemories.set(keeper, secrets);
    const logger = this.logger.child({ principal });
    return runAsUser(account, () => {
      const inputs = account ? serviceInputs(given, account) : given;
      return new Client(caller, inputs, this.machine, this.audit, secrets, logger, (terminal) => this.urlOf(terminal));
    });
  }

  disconnect(client: Client): void {
    this.terminals.disconnect(client);
    this.upstreams.release(client);
    const kept = this.terminals
      .all()
      .filter((managed) => managed.outlivesClients)
      .map(({ id }) => id);
    // What is under way in a terminal that stays needs no client to go on.
    const goesOn = (approval: Approval): boolean =>
      !!this.#pipeline.holds.get(approval)?.followUp && kept.includes(approval.action.terminal?.id ?? "");
    this.#queue.withdraw((approval) => this.#pipeline.holds.get(approval)?.client === client && !goesOn(approval));
  }

  async close(): Promise<void> {
    this.#calls.close();
    // First, so that a program which is held there waits for the next daemon, and is not ended with its request.
    const lasting = await this.terminals.releasePersistent();
    this.#queue.withdraw(() => true);
    await Promise.all([this.terminals.closeAll("the daemon stopped"), this.upstreams.close()]);
    this.terminals.confiner.close(lasting.map(({ spec }) => spec.profile));
  }

  run(call: Call, args: RunArguments): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#tools.run(call, args));
  }

  open(call: Call, args: OpenArguments): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#tools.open(call, args));
  }

  runTask(call: Call, args: TaskArguments): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#tasks.run(call, args));
  }

  /** Asks ahead of the call with which `openTool` would open a terminal. The result has `rules`, and `token` once approved. */
  askToOpen(call: Call, args: OpenArguments, openTool: string): Promise<Result> {
    const planner = planOpen({ ...call, tool: openTool }, args, this.terminals);
    return this.#calls.runLimited(call, () => this.#tokens.ask(call, planner, args.justification));
  }

  inspect(call: Call, args: { terminal?: string; wait_ms?: number }): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#tools.inspect(call, args));
  }

  /** For a toolset to find the terminal of a call, and to word its result. It is no call, and reaches no output. */
  details({ client }: Call, terminal: string): TerminalDetails {
    const offered = this.terminals.offeredTo(client.principal).find(({ id }) => id === terminal);
    return detailsOf(offered ?? this.terminals.find(client, terminal), client.mask);
  }

  /** As `details`, oldest first. */
  detailsOfAll({ client }: Call, project?: string): TerminalDetails[] {
    const own = this.terminals
      .ownedBy(client.principal)
      .filter((managed) => managed.spec.project === (project ?? managed.spec.project));
    return own
      .sort((one, other) => one.spec.createdAt - other.spec.createdAt)
      .map((managed) => detailsOf(managed, client.mask));
  }

  /** Part of a call that has passed. A label gives no right. */
  relabel({ client }: Call, terminal: string, label: string): void {
    const managed = this.terminals.find(client, terminal);
    managed.ownership.relabel(label);
    managed.persist();
  }

  send(call: Call, args: SendArguments): Promise<Result> {
    if (!isInterrupt(args)) return this.#calls.runLimited(call, () => this.#tools.send(call, args));
    return this.#calls.runUnlimited(call, () =>
      this.#tools.withTerminal(call, args.terminal, (managed) => this.#stopping.interrupt(call, managed, args)),
    );
  }

  read(call: Call, args: ReadArguments): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#tools.read(call, args));
  }

  resize(call: Call, args: { terminal?: string; cols?: number; rows?: number }): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#tools.resize(call, args));
  }

  signal(call: Call, args: { terminal?: string; signal: NodeJS.Signals } & WaitArguments): Promise<Result> {
    if (!STOPPING_SIGNALS.includes(args.signal))
      return this.#calls.runLimited(call, () => this.#tools.signal(call, args));
    return this.#calls.runUnlimited(call, () =>
      this.#tools.withTerminal(call, args.terminal, (managed) =>
        this.#stopping.signal(call, managed, args.signal, args),
      ),
    );
  }

  sendBreak(call: Call, args: { terminal?: string; wait_ms?: number }): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#tools.sendBreak(call, { ...args, action: "break" }));
  }

  secret(call: Call, args: SecretArguments): Promise<Result> {
    return this.#calls.runLimited(call, () =>
      this.#tools.withTerminal(call, args.terminal, (managed) => this.#secrets.ask(call, managed, args)),
    );
  }

  detach(call: Call, args: { terminal?: string }): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#handing.detach(call, this.#tools.find(call, args.terminal)));
  }

  /** With `peek`, what was missed stays unread. */
  attach(call: Call, args: { terminal?: string; peek?: boolean } & WaitArguments): Promise<Result> {
    return this.#calls.runLimited(call, () =>
      this.#tools.withTerminal(call, args.terminal, (managed) => this.#handing.attach(call, managed, args)),
    );
  }

  handoff(call: Call, args: { terminal?: string; to: string }): Promise<Result> {
    return this.#calls.runLimited(call, () =>
      this.#handing.handoff(call, this.#tools.find(call, args.terminal), args.to),
    );
  }

  takeover(call: Call, { terminal }: { terminal?: string }): Promise<Result> {
    const offered = this.terminals
      .offeredTo(call.client.principal)
      .find(({ id, name }) => terminal === id || terminal === name);
    return this.#calls.runLimited(call, () =>
      this.#handing.takeover(call, offered ?? this.#tools.find(call, terminal)),
    );
  }

  list(call: Call, args: ListArguments): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#tools.list(call, args));
  }

  closeTerminals(call: Call, args: CloseArguments): Promise<Result> {
    return this.#calls.runUnlimited(call, () => this.#stopping.close(call, args));
  }

  check(call: Call, args: CheckArguments, runTool: string): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#tools.check(call, args, runTool));
  }

  confirm(call: Call, args: ConfirmArguments, dialog: ClientDialog | undefined): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#confirming.confirm(call, args, dialog));
  }

  /** The server behind a tool or prompt of that name, if the client's policy has one. */
  upstreamFor(client: Client, name: string): string | undefined {
    const server = serverOf(name);
    const isKnown = (): boolean => client.policy.upstreams.some((upstream) => upstream.name === server);
    if (server !== undefined && !isKnown()) client.reloadPolicy();
    return isKnown() ? server : undefined;
  }

  callUpstream(call: Call, server: string, args: Readonly<Record<string, unknown>>): Promise<Result> {
    return this.#calls.runLimited(call, () => this.#upstreamCalls.tool(call, server, args));
  }

  getPrompt(caller: Omit<Call, "tool">, name: string, args?: Readonly<Record<string, string>>): Promise<Result> {
    const server = this.upstreamFor(caller.client, name);
    if (!server) return this.refuse({ ...caller, tool: "prompts/get" }, notOffered("prompt", name));
    const call = { ...caller, tool: methodName(server, "prompt") };
    return this.#calls.runLimited(call, () => this.#upstreamCalls.prompt(call, server, name, args));
  }

  async readResource(caller: Omit<Call, "tool">, uri: string): Promise<Result> {
    const owner = await this.upstreamLists.ownerOf(caller.client, uri);
    if (!owner) return this.refuse({ ...caller, tool: "resources/read" }, notOffered("resource", uri));
    const call = { ...caller, tool: methodName(owner.server, "resource") };
    return this.#calls.runLimited(call, () => this.#upstreamCalls.resource(call, owner.server, owner.uri));
  }

  /** For a call whose arguments are wrong: it is counted and recorded like any other. */
  refuse(call: Call, error: GateError): Promise<Result> {
    return this.#calls.runLimited(call, () => Promise.reject(error));
  }
}

function isInterrupt(args: SendArguments): boolean {
  try {
    return encodeInput(args, false) === "\x03";
  } catch {
    // An unknown key name, which the ordinary path reports.
    return false;
  }
}
