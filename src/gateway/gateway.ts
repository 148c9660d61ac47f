import { join } from "node:path";
import type { Logger } from "pino";
import { Grants } from "../approval/grants.js";
import { ApprovalQueue } from "../approval/queue.js";
import type { AuditLog } from "../audit/write/audit-log.js";
import { sha256 } from "../common/digests.js";
import { GateError, tryOrUndefined } from "../common/errors.js";
import { runAsUser } from "../common/impersonation.js";
import type { Locations } from "../common/locations.js";
import { type AgentIdentity, quotaKeyOf, subjectOf } from "../identity/principal.js";
import { CallRateLimiter } from "../limits/call-rate-limiter.js";
import type { PolicyInputs } from "../policy/load/sources.js";
import { ShownMasks } from "../redact/shown-masks.js";
import { TypedSecrets } from "../redact/typed-secrets.js";
import type { MachineSupport } from "../sandbox/machine-support.js";
import { ScratchFolders } from "../sandbox/scratch-folders.js";
import { serverOf } from "../upstream/exposed-names.js";
import { AutorunRequests } from "./autorun/autorun-requests.js";
import { CallRunner } from "./call-runner.js";
import { Client, type SecretMemory } from "./client.js";
import { Confiner } from "./elevation/confiner.js";
import { Freezer } from "./freezer.js";
import { type ClientDialog, type ConfirmArguments, ConfirmTool } from "./human/confirm-tool.js";
import { OperatorApi } from "./human/operator-api.js";
import { Egress } from "./network/egress.js";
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
import { HandoffTools } from "./tools/handoff-tools.js";
import type { OpenArguments } from "./tools/open-arguments.js";
import type { RunArguments } from "./tools/plan-run.js";
import { encodeInput, type SendArguments } from "./tools/plan-send.js";
import { type CloseArguments, STOPPING_SIGNALS, StopTools } from "./tools/stop-tools.js";
import { type TaskArguments, TaskRunner } from "./tools/task-runner.js";
import { type CheckArguments, type ListArguments, type ReadArguments, TerminalTools } from "./tools/terminal-tools.js";
import { ChangeTrackers } from "./undo/change-trackers.js";
import { OperatorUndo } from "./undo/operator-undo.js";
import { TrackerIndex } from "./undo/tracker-index.js";
import { type UndoArguments, UndoTool } from "./undo/undo-tool.js";
import { methodName } from "./upstream/policy-requests.js";
import { notOffered, UpstreamCalls } from "./upstream/upstream-calls.js";
import { UpstreamLists } from "./upstream/upstream-lists.js";
import { Upstreams } from "./upstream/upstreams.js";
import type { WaitArguments } from "./wait-arguments.js";
import type { WrapEvent, WrapRequest } from "./wrap/protocol.js";
import { type StartedAgent, WrappedAgents } from "./wrap/wrapped-agents.js";

/** The entry point for every tool call. Each is counted against its limits, and gets a result instead of a throw. */
export class Gateway {
  readonly operatorApi: OperatorApi;
  readonly operatorUndo: OperatorUndo;
  readonly terminals: TerminalRegistry;
  readonly wrapped: WrappedAgents;
  readonly userRuntimes: UserRuntimes;
  readonly trackers: ChangeTrackers;
  readonly upstreams: Upstreams;
  readonly upstreamLists: UpstreamLists;
  /** Where a human can watch a terminal. */
  urlOf: (terminal: string) => string | undefined = () => undefined;
  /** Called with the result of each call. */
  onAnswer: (tool: string, result: Result, elapsedMs: number) => void = () => undefined;
  readonly rateLimiter = new CallRateLimiter();
  readonly #holds: Holds;
  readonly #egress: Egress;
  readonly #tools: TerminalTools;
  readonly #stops: StopTools;
  readonly #confirmTool: ConfirmTool;
  /** One for each subject on a service. A shared one would tell one user whether a guess is another's password. */
  readonly #secretMemories = new Map<string, SecretMemory>();
  readonly #secrets: SecretRequests;
  readonly #handoffs: HandoffTools;
  readonly #tasks: TaskRunner;
  readonly #undoTool: UndoTool;
  readonly #upstreamCalls: UpstreamCalls;
  readonly #calls: CallRunner;

  constructor(
    private readonly locations: Locations,
    readonly machine: MachineSupport,
    private readonly audit: AuditLog,
    private readonly logger: Logger,
  ) {
    const own = ownDirectoriesOf(locations);
    const confiner = new Confiner(own, new ScratchFolders(locations.state));
    const grants = new Grants(join(locations.state, "grants.json"));
    const queue = new ApprovalQueue(
      (event) => audit.tryAppend(event),
      (principal) => quotaKeyOf(principal, !!locations.isService),
    );
    const trackers = new ChangeTrackers(locations.state, own, audit);
    const holds = new Holds(queue, grants, (client) => new TrackerIndex(trackers, client));
    const pipeline: Pipeline = new Pipeline(new PlanJudge(own), holds, confiner, audit, () => freezer);
    const egress = new Egress(logger);
    const factory = new TerminalFactory(locations, audit, logger, pipeline, confiner, trackers, egress);
    const { userRuntimes, clock } = factory;
    const terminals = new TerminalRegistry(factory, audit, logger, (caller, inputs) => this.connect(caller, inputs));
    const wrapped = new WrappedAgents({ pipeline, confiner, egress, trackers, clock }, queue, userRuntimes);
    const freezer = new Freezer(join(locations.state, "frozen.json"), terminals, wrapped, audit);
    this.wrapped = wrapped;
    this.terminals = terminals;
    this.userRuntimes = userRuntimes;
    this.trackers = trackers;
    this.#holds = holds;
    this.#egress = egress;
    const autorun = new AutorunRequests(pipeline, queue, trackers);
    this.#calls = new CallRunner(this.rateLimiter, freezer, audit, autorun, (...answer) => this.onAnswer(...answer));
    this.#secrets = new SecretRequests(terminals, pipeline, queue);
    this.#handoffs = new HandoffTools(terminals, pipeline);
    this.operatorApi = new OperatorApi(queue, grants, pipeline, audit, this.#secrets, terminals, wrapped, freezer);
    this.#tasks = new TaskRunner(terminals, pipeline);
    this.#tools = new TerminalTools(terminals, pipeline, locations.state);
    this.#undoTool = new UndoTool(trackers, pipeline);
    this.operatorUndo = new OperatorUndo(trackers, audit, (subject) => this.#secretMemoryOf(subject).typed);
    this.#stops = new StopTools(terminals, audit);
    this.#confirmTool = new ConfirmTool(queue, pipeline, this.operatorApi);
    this.upstreams = new Upstreams({ locations, pipeline, confiner, egress, userRuntimes, trackers }, audit);
    this.upstreamLists = new UpstreamLists(this.upstreams, pipeline);
    this.#upstreamCalls = new UpstreamCalls(this.upstreams, this.upstreamLists, pipeline);
    this.upstreams.setFrozen(!!freezer.frozen);
    freezer.on("change", () => this.upstreams.setFrozen(!!freezer.frozen));
    const forget = ({ id }: { id: string }): void => holds.forgetTerminal(id);
    terminals.on("ended", forget).on("handed", forget);
  }

  /** Throws if the client's policy does not load. */
  connect(caller: AgentIdentity, given: PolicyInputs): Client {
    const { principal, account } = caller;
    const secrets = this.#secretMemoryOf(account ? subjectOf(principal) : "");
    const logger = this.logger.child({ principal });
    return runAsUser(account, () => {
      const inputs = account ? serviceInputs(given, account) : given;
      const client = new Client(caller, inputs, this.machine, this.audit, secrets, logger, (id) => this.urlOf(id));
      this.trackers.connect(client);
      return client;
    });
  }

  #secretMemoryOf(subject: string): SecretMemory {
    const secrets = this.#secretMemories.get(subject) ?? {
      typed: new TypedSecrets(),
      shown: new ShownMasks(join(this.locations.state, "masks", `${sha256(subject)}.json`)),
    };
    this.#secretMemories.set(subject, secrets);
    return secrets;
  }

  disconnect(client: Client): void {
    this.terminals.disconnect(client);
    this.upstreams.release(client);
    this.trackers.disconnect(client);
    const surviving = this.terminals.all().flatMap(({ id, outlivesClients }) => (outlivesClients ? id : []));
    this.#holds.forgetClient(client, surviving);
  }

  async close(): Promise<void> {
    this.#calls.close();
    this.trackers.prepareToClose();
    // First, so that a program held there waits for the next daemon, and is not killed when its request is withdrawn.
    const persistent = await this.terminals.releasePersistent();
    this.#holds.withdrawAll();
    await Promise.all([this.terminals.closeAll("the daemon stopped"), this.wrapped.close(), this.upstreams.close()]);
    this.#egress.close();
    await this.trackers.close();
    this.terminals.confiner.close(persistent.map(({ spec }) => spec.profile));
  }

  run(call: Call, args: RunArguments): Promise<Result> {
    return this.#calls.run(call, () => this.#tools.run(call, args));
  }

  open(call: Call, args: OpenArguments): Promise<Result> {
    return this.#calls.run(call, () => this.#tools.open(call, args));
  }

  /** For `ptygate wrap`. Throws if the agent may not start. */
  async wrap(client: Client, request: WrapRequest, send: (event: WrapEvent) => void): Promise<StartedAgent> {
    const call = { client, tool: "wrap", signal: new AbortController().signal };
    let started: StartedAgent | undefined;
    const { code = "internal", message } = await this.#calls.run(call, async () => {
      started = await this.wrapped.start(call, request, send);
      return { status: "running" };
    });
    if (started) return started;
    throw new GateError(code, { what: `${message}`, next: undefined });
  }

  runTask(call: Call, args: TaskArguments): Promise<Result> {
    return this.#calls.run(call, () => this.#tasks.run(call, args));
  }

  /** Asks ahead of the call with which `openTool` would open a terminal. The result has `rules`, and `advance` once approved. */
  askToOpen(call: Call, args: OpenArguments, openTool: string): Promise<Result> {
    return this.#calls.run(call, () => this.#tools.askToOpen(call, args, openTool));
  }

  inspect(call: Call, args: { terminal?: string; wait_ms?: number }): Promise<Result> {
    return this.#calls.run(call, () => this.#tools.inspect(call, args));
  }

  /** For a toolset to find the terminal of a call, and to word its result. Not a call itself, and exposes no output. */
  details({ client }: Call, terminal: string): TerminalDetails {
    const offered = this.terminals.offeredTo(client.principal).find(({ id }) => id === terminal);
    return detailsOf(offered ?? this.terminals.find(client, terminal), client.mask);
  }

  /** As `details`, oldest first. */
  detailsOfAll({ client }: Call, project?: string): TerminalDetails[] {
    const own = this.terminals
      .ownedBy(client.principal)
      .filter(({ spec }) => spec.project === (project ?? spec.project));
    return own
      .sort((one, other) => one.spec.createdAt - other.spec.createdAt)
      .map((managed) => detailsOf(managed, client.mask));
  }

  /** Part of a call that was already allowed. A label grants nothing. */
  relabel({ client }: Call, terminal: string, label: string): void {
    const managed = this.terminals.find(client, terminal);
    managed.ownership.relabel(label);
    managed.persist();
  }

  send(call: Call, args: SendArguments): Promise<Result> {
    if (!isInterrupt(args)) return this.#calls.run(call, () => this.#tools.send(call, args));
    return this.#calls.runUnlimited(call, () =>
      this.#tools.withTerminal(call, args.terminal, (managed) => this.#stops.interrupt(call, managed, args)),
    );
  }

  read(call: Call, args: ReadArguments): Promise<Result> {
    return this.#calls.run(call, () => this.#tools.read(call, args));
  }

  resize(call: Call, args: { terminal?: string; cols?: number; rows?: number }): Promise<Result> {
    return this.#calls.run(call, () => this.#tools.resize(call, args));
  }

  signal(call: Call, args: { terminal?: string; signal: NodeJS.Signals } & WaitArguments): Promise<Result> {
    if (!STOPPING_SIGNALS.includes(args.signal)) return this.#calls.run(call, () => this.#tools.signal(call, args));
    return this.#calls.runUnlimited(call, () =>
      this.#tools.withTerminal(call, args.terminal, (managed) => this.#stops.signal(call, managed, args.signal, args)),
    );
  }

  sendBreak(call: Call, args: { terminal?: string; wait_ms?: number }): Promise<Result> {
    return this.#calls.run(call, () => this.#tools.sendBreak(call, { ...args, action: "break" }));
  }

  secret(call: Call, args: SecretArguments): Promise<Result> {
    return this.#calls.run(call, () =>
      this.#tools.withTerminal(call, args.terminal, (managed) => this.#secrets.ask(call, managed, args)),
    );
  }

  detach(call: Call, args: { terminal?: string }): Promise<Result> {
    return this.#calls.run(call, () => this.#handoffs.detach(call, this.#tools.find(call, args.terminal)));
  }

  /** With `peek`, what was missed stays unread. */
  attach(call: Call, args: { terminal?: string; peek?: boolean } & WaitArguments): Promise<Result> {
    return this.#calls.run(call, () =>
      this.#tools.withTerminal(call, args.terminal, (managed) => this.#handoffs.attach(call, managed, args)),
    );
  }

  handoff(call: Call, args: { terminal?: string; to: string }): Promise<Result> {
    return this.#calls.run(call, () => this.#handoffs.handoff(call, this.#tools.find(call, args.terminal), args.to));
  }

  takeover(call: Call, { terminal }: { terminal?: string }): Promise<Result> {
    const offered = this.terminals
      .offeredTo(call.client.principal)
      .find(({ id, name }) => terminal === id || terminal === name);
    return this.#calls.run(call, () => this.#handoffs.takeover(call, offered ?? this.#tools.find(call, terminal)));
  }

  list(call: Call, args: ListArguments): Promise<Result> {
    return this.#calls.run(call, () => this.#tools.list(call, args));
  }

  closeTerminals(call: Call, args: CloseArguments): Promise<Result> {
    return this.#calls.runUnlimited(call, () => this.#stops.close(call, args));
  }

  check(call: Call, args: CheckArguments, runTool: string): Promise<Result> {
    return this.#calls.run(call, () => this.#tools.check(call, args, runTool));
  }

  undo(call: Call, args: UndoArguments): Promise<Result> {
    return this.#calls.run(call, () => this.#undoTool.undo(call, args));
  }

  confirm(call: Call, args: ConfirmArguments, dialog: ClientDialog | undefined): Promise<Result> {
    return this.#calls.run(call, () => this.#confirmTool.confirm(call, args, dialog));
  }

  /** The server behind a tool or prompt of that name, if the client's policy has one. */
  upstreamFor(client: Client, name: string): string | undefined {
    const server = serverOf(name);
    const isKnown = (): boolean => client.policy.upstreams.some((upstream) => upstream.name === server);
    if (server !== undefined && !isKnown()) client.reloadPolicy();
    return isKnown() ? server : undefined;
  }

  callUpstream(call: Call, server: string, args: Readonly<Record<string, unknown>>): Promise<Result> {
    return this.#calls.run(call, () => this.#upstreamCalls.tool(call, server, args));
  }

  getPrompt(caller: Omit<Call, "tool">, name: string, args?: Readonly<Record<string, string>>): Promise<Result> {
    const server = this.upstreamFor(caller.client, name);
    if (!server) return this.refuse({ ...caller, tool: "prompts/get" }, notOffered("prompt", name));
    const call = { ...caller, tool: methodName(server, "prompt") };
    return this.#calls.run(call, () => this.#upstreamCalls.prompt(call, server, name, args));
  }

  async readResource(caller: Omit<Call, "tool">, uri: string): Promise<Result> {
    const owner = await this.upstreamLists.ownerOf(caller.client, uri);
    if (!owner) return this.refuse({ ...caller, tool: "resources/read" }, notOffered("resource", uri));
    const call = { ...caller, tool: methodName(owner.server, "resource") };
    return this.#calls.run(call, () => this.#upstreamCalls.resource(call, owner.server, owner.uri));
  }

  /** For a call whose arguments are wrong: it is counted and recorded like any other. */
  refuse(call: Call, error: GateError): Promise<Result> {
    return this.#calls.run(call, () => Promise.reject(error));
  }
}

/** An unknown key name throws, and is left for the ordinary path to report. */
const isInterrupt = (args: SendArguments): boolean => tryOrUndefined(() => encodeInput(args, false)) === "\x03";
