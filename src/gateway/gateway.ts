import { join } from "node:path";
import type { Logger } from "pino";
import type { Approval } from "../approval/approval.js";
import { Grants } from "../approval/grants.js";
import { ApprovalQueue } from "../approval/queue.js";
import type { AuditLog } from "../audit/log.js";
import { actingAs } from "../common/acting.js";
import { sha256 } from "../common/digests.js";
import type { GateError } from "../common/errors.js";
import type { Locations } from "../common/locations.js";
import { type Caller, quotaOf, subjectOf } from "../identity/principal.js";
import { Rates } from "../limits/rates.js";
import type { PolicyInputs } from "../policy/load.js";
import { ShownMasks } from "../redact/shown-masks.js";
import { TypedSecrets } from "../redact/typed-secrets.js";
import type { Machine } from "../sandbox/machine.js";
import { ScratchFolders } from "../sandbox/scratch-folders.js";
import { serverOf } from "../upstream/names.js";
import { ApprovalTokens } from "./approval-tokens.js";
import { Calls } from "./calls.js";
import { Client, type SecretMemory } from "./client.js";
import { Confiner } from "./confiner.js";
import { type ConfirmArguments, Confirming, type Dialog } from "./confirming.js";
import { Desk } from "./desk.js";
import { type Details, detailsOf } from "./details.js";
import { ownFoldersOf } from "./facts.js";
import { Freezer } from "./freezer.js";
import { Handing } from "./handing.js";
import { isKept } from "./held-terminal.js";
import { HumanTerminals } from "./human-terminals.js";
import { keepHolding } from "./kept-terminal.js";
import type { OpenArguments } from "./open-arguments.js";
import { planOpen } from "./opening.js";
import { Pipeline } from "./pipeline.js";
import type { Call } from "./plan.js";
import type { Result } from "./result.js";
import type { RunArguments } from "./running.js";
import type { Seats } from "./seats.js";
import { type SecretArguments, Secrets } from "./secrets.js";
import { servedInputs } from "./served-inputs.js";
import { Starter } from "./starter.js";
import { type CloseArguments, STOPPING_SIGNALS, Stopping } from "./stopping.js";
import { type TaskArguments, Tasks } from "./tasks.js";
import { type CheckArguments, type ListArguments, type ReadArguments, TerminalTools } from "./terminal-tools.js";
import { Terminals } from "./terminals.js";
import { type SendArguments, typedBy } from "./typing.js";
import { notOffered, UpstreamCalls } from "./upstream-calls.js";
import { UpstreamLists } from "./upstream-lists.js";
import { methodName } from "./upstream-requests.js";
import { Upstreams } from "./upstreams.js";
import type { WaitArguments } from "./waits.js";

/** The one way in. Every method counts the call against its limits, and returns a result instead of throwing. */
export class Gateway {
  readonly desk: Desk;
  readonly terminals: Terminals;
  readonly seats: Seats;
  readonly upstreams: Upstreams;
  readonly upstreamLists: UpstreamLists;
  /** Where a human can watch a terminal. */
  urlOf: (terminal: string) => string | undefined = () => undefined;
  /** Hears of each call that has its answer. */
  onAnswer: (tool: string, result: Result, elapsedMs: number) => void = () => undefined;
  readonly rates = new Rates();
  readonly #queue: ApprovalQueue;
  readonly #pipeline: Pipeline;
  readonly #tools: TerminalTools;
  readonly #stopping: Stopping;
  readonly #confirming: Confirming;
  /** On a service, by subject. Shared there, they would tell one user whether a guess is another's password. */
  readonly #secretMemories = new Map<string, SecretMemory>();
  readonly #freezer: Freezer;
  readonly #secrets: Secrets;
  readonly #handing: Handing;
  readonly #tokens: ApprovalTokens;
  readonly #tasks: Tasks;
  readonly #upstreamCalls: UpstreamCalls;
  readonly #calls: Calls;

  constructor(
    private readonly locations: Locations,
    readonly machine: Machine,
    private readonly audit: AuditLog,
    private readonly logger: Logger,
  ) {
    const grants = new Grants(join(locations.state, "grants.json"));
    const own = ownFoldersOf(locations);
    const confiner = new Confiner(own, new ScratchFolders(locations.state));
    this.#queue = new ApprovalQueue(
      (event) => audit.tryAppend(event),
      (principal) => quotaOf(principal, !!locations.isService),
    );
    this.#pipeline = new Pipeline(own, confiner, audit, this.#queue, grants, () => this.#freezer);
    const starter = new Starter(locations, audit, logger, this.#pipeline, confiner);
    this.seats = starter.seats;
    this.terminals = new Terminals(starter, audit, logger, (caller, inputs) => this.connect(caller, inputs));
    this.#freezer = new Freezer(join(locations.state, "frozen.json"), this.terminals, audit);
    this.#calls = new Calls(this.rates, this.#freezer, audit, (...answer) => this.onAnswer(...answer));
    this.#secrets = new Secrets(this.terminals, this.#pipeline, this.#queue);
    this.#handing = new Handing(this.terminals, this.#pipeline);
    const humans = new HumanTerminals(this.terminals, this.#pipeline);
    this.desk = new Desk(this.#queue, grants, this.#pipeline, audit, this.#secrets, humans, this.#freezer);
    this.#tokens = new ApprovalTokens(this.#pipeline);
    this.#tasks = new Tasks(this.terminals, this.#pipeline);
    this.#tools = new TerminalTools(this.terminals, this.#pipeline, this.#tokens, locations.state);
    this.#stopping = new Stopping(this.terminals, audit);
    this.#confirming = new Confirming(this.#queue, this.#pipeline, this.desk, this.#tokens);
    this.upstreams = new Upstreams({ locations, pipeline: this.#pipeline, confiner, seats: starter.seats }, audit);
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
  connect(caller: Caller, given: PolicyInputs): Client {
    const { principal, account } = caller;
    const keeper = account ? subjectOf(principal) : "";
    const secrets = this.#secretMemories.get(keeper) ?? {
      typed: new TypedSecrets(),
      shown: new ShownMasks(join(this.locations.state, "masks", `${sha256(keeper)}.json`)),
    };
    this.#secretMemories.set(keeper, secrets);
    const logger = this.logger.child({ principal });
    return actingAs(account, () => {
      const inputs = account ? servedInputs(given, account) : given;
      return new Client(caller, inputs, this.machine, this.audit, secrets, logger, (terminal) => this.urlOf(terminal));
    });
  }

  disconnect(client: Client): void {
    this.terminals.release(client);
    this.upstreams.release(client);
    const kept = this.terminals
      .all()
      .filter(isKept)
      .map(({ id }) => id);
    // What is under way in a terminal that stays needs no client to go on.
    const goesOn = (approval: Approval): boolean =>
      !!this.#pipeline.followOf(approval) && kept.includes(approval.action.terminal?.id ?? "");
    this.#queue.withdraw((approval) => this.#pipeline.askerOf(approval) === client && !goesOn(approval));
  }

  async close(): Promise<void> {
    this.#calls.close();
    // First, so that a program which is held there waits for the next daemon, and is not ended with its request.
    const lasting = await this.terminals.leaveLasting();
    this.#queue.withdraw(() => true);
    await Promise.all([this.terminals.closeAll("the daemon stopped"), this.upstreams.close()]);
    this.terminals.confiner.close(lasting.map(({ setting }) => setting));
  }

  run(call: Call, args: RunArguments): Promise<Result> {
    return this.#calls.limited(call, () => this.#tools.run(call, args));
  }

  open(call: Call, args: OpenArguments): Promise<Result> {
    return this.#calls.limited(call, () => this.#tools.open(call, args));
  }

  runTask(call: Call, args: TaskArguments): Promise<Result> {
    return this.#calls.limited(call, () => this.#tasks.run(call, args));
  }

  /** Asks ahead of the call with which `openTool` would open a terminal. The result has `rules`, and `token` once approved. */
  askToOpen(call: Call, args: OpenArguments, openTool: string): Promise<Result> {
    const planner = planOpen({ ...call, tool: openTool }, args, this.terminals);
    return this.#calls.limited(call, () => this.#tokens.ask(call, planner, args.justification));
  }

  inspect(call: Call, args: { terminal?: string; wait_ms?: number }): Promise<Result> {
    return this.#calls.limited(call, () => this.#tools.inspect(call, args));
  }

  /** For a toolset to find the terminal of a call, and to word its result. It is no call, and reaches no output. */
  details({ client }: Call, terminal: string): Details {
    const offered = this.terminals.offeredTo(client.principal).find(({ id }) => id === terminal);
    return detailsOf(offered ?? this.terminals.find(client, terminal), client.mask);
  }

  /** As `details`, oldest first. */
  detailsOfAll({ client }: Call, project?: string): Details[] {
    const own = this.terminals.of(client.principal).filter((held) => held.project === (project ?? held.project));
    return own.sort((one, other) => one.createdAt - other.createdAt).map((held) => detailsOf(held, client.mask));
  }

  /** Part of a call that has passed. A label gives no right. */
  relabel({ client }: Call, terminal: string, label: string): void {
    const held = this.terminals.find(client, terminal);
    held.traits.label = label;
    keepHolding(held);
  }

  send(call: Call, args: SendArguments): Promise<Result> {
    if (!isInterrupt(args)) return this.#calls.limited(call, () => this.#tools.send(call, args));
    return this.#calls.answered(call, () =>
      this.#tools.reaching(call, args.terminal, (held) => this.#stopping.interrupt(call, held, args)),
    );
  }

  read(call: Call, args: ReadArguments): Promise<Result> {
    return this.#calls.limited(call, () => this.#tools.read(call, args));
  }

  resize(call: Call, args: { terminal?: string; cols?: number; rows?: number }): Promise<Result> {
    return this.#calls.limited(call, () => this.#tools.resize(call, args));
  }

  signal(call: Call, args: { terminal?: string; signal: NodeJS.Signals } & WaitArguments): Promise<Result> {
    if (!STOPPING_SIGNALS.includes(args.signal)) return this.#calls.limited(call, () => this.#tools.signal(call, args));
    return this.#calls.answered(call, () =>
      this.#tools.reaching(call, args.terminal, (held) => this.#stopping.signal(call, held, args.signal, args)),
    );
  }

  sendBreak(call: Call, args: { terminal?: string; wait_ms?: number }): Promise<Result> {
    return this.#calls.limited(call, () => this.#tools.sendBreak(call, { ...args, action: "break" }));
  }

  secret(call: Call, args: SecretArguments): Promise<Result> {
    return this.#calls.limited(call, () =>
      this.#tools.reaching(call, args.terminal, (held) => this.#secrets.ask(call, held, args)),
    );
  }

  detach(call: Call, args: { terminal?: string }): Promise<Result> {
    return this.#calls.limited(call, () => this.#handing.detach(call, this.#tools.find(call, args.terminal)));
  }

  /** With `peek`, what was missed stays unread. */
  attach(call: Call, args: { terminal?: string; peek?: boolean } & WaitArguments): Promise<Result> {
    return this.#calls.limited(call, () =>
      this.#tools.reaching(call, args.terminal, (held) => this.#handing.attach(call, held, args)),
    );
  }

  handoff(call: Call, args: { terminal?: string; to: string }): Promise<Result> {
    return this.#calls.limited(call, () => this.#handing.handoff(call, this.#tools.find(call, args.terminal), args.to));
  }

  takeover(call: Call, { terminal }: { terminal?: string }): Promise<Result> {
    const offered = this.terminals
      .offeredTo(call.client.principal)
      .find(({ id, name }) => terminal === id || terminal === name);
    return this.#calls.limited(call, () => this.#handing.takeover(call, offered ?? this.#tools.find(call, terminal)));
  }

  list(call: Call, args: ListArguments): Promise<Result> {
    return this.#calls.limited(call, () => this.#tools.list(call, args));
  }

  closeTerminals(call: Call, args: CloseArguments): Promise<Result> {
    return this.#calls.answered(call, () => this.#stopping.close(call, args));
  }

  check(call: Call, args: CheckArguments, runTool: string): Promise<Result> {
    return this.#calls.limited(call, () => this.#tools.check(call, args, runTool));
  }

  confirm(call: Call, args: ConfirmArguments, dialog: Dialog | undefined): Promise<Result> {
    return this.#calls.limited(call, () => this.#confirming.confirm(call, args, dialog));
  }

  /** The server behind a tool or prompt of that name, if the client's policy has one. */
  upstreamFor(client: Client, name: string): string | undefined {
    const server = serverOf(name);
    const isKnown = (): boolean => client.policy.upstreams.some((upstream) => upstream.name === server);
    if (server !== undefined && !isKnown()) client.refresh();
    return isKnown() ? server : undefined;
  }

  callUpstream(call: Call, server: string, args: Readonly<Record<string, unknown>>): Promise<Result> {
    return this.#calls.limited(call, () => this.#upstreamCalls.tool(call, server, args));
  }

  getPrompt(caller: Omit<Call, "tool">, name: string, args?: Readonly<Record<string, string>>): Promise<Result> {
    const server = this.upstreamFor(caller.client, name);
    if (!server) return this.refuse({ ...caller, tool: "prompts/get" }, notOffered("prompt", name));
    const call = { ...caller, tool: methodName(server, "prompt") };
    return this.#calls.limited(call, () => this.#upstreamCalls.prompt(call, server, name, args));
  }

  async readResource(caller: Omit<Call, "tool">, uri: string): Promise<Result> {
    const owner = await this.upstreamLists.ownerOf(caller.client, uri);
    if (!owner) return this.refuse({ ...caller, tool: "resources/read" }, notOffered("resource", uri));
    const call = { ...caller, tool: methodName(owner.fronted.name, "resource") };
    return this.#calls.limited(call, () => this.#upstreamCalls.resource(call, owner.fronted.name, owner.uri));
  }

  /** For a call whose arguments are wrong: it is counted and recorded like any other. */
  refuse(call: Call, error: GateError): Promise<Result> {
    return this.#calls.limited(call, () => Promise.reject(error));
  }
}

function isInterrupt(args: SendArguments): boolean {
  try {
    return typedBy(args, false) === "\x03";
  } catch {
    // An unknown key name, which the ordinary path reports.
    return false;
  }
}
