import { join } from "node:path";
import type { Logger } from "pino";
import { Grants } from "../approval/grants.js";
import { ApprovalQueue } from "../approval/queue.js";
import type { AuditLog } from "../audit/log.js";
import { GateError, messageOf } from "../common/errors.js";
import type { Locations } from "../common/locations.js";
import { shortened } from "../common/wording.js";
import { Rates } from "../limits/rates.js";
import type { PolicyInputs } from "../policy/load.js";
import type { Machine } from "../sandbox/machine.js";
import { Client } from "./client.js";
import { Confiner } from "./confiner.js";
import { type ConfirmArguments, Confirming, type Dialog } from "./confirming.js";
import { Desk } from "./desk.js";
import { ownFoldersOf } from "./facts.js";
import type { OpenArguments } from "./opening.js";
import { Pipeline } from "./pipeline.js";
import type { Call } from "./plan.js";
import { errorResult, type Result, sentences } from "./result.js";
import type { RunArguments } from "./running.js";
import { type CloseArguments, STOPPING_SIGNALS, Stopping } from "./stopping.js";
import { type CheckArguments, type ReadArguments, TerminalTools } from "./terminal-tools.js";
import { Terminals } from "./terminals.js";
import { type SendArguments, typedBy } from "./typing.js";

/** A message may quote an argument, and arguments are the agent's to make as long as it likes. */
const MAX_MESSAGE_CHARS = 2000;

/** The one way in. Every method counts the call against its limits, and returns a result instead of throwing. */
export class Gateway {
  readonly desk: Desk;
  readonly terminals: Terminals;
  readonly #rates = new Rates();
  readonly #queue: ApprovalQueue;
  readonly #pipeline: Pipeline;
  readonly #tools: TerminalTools;
  readonly #stopping: Stopping;
  readonly #confirming: Confirming;
  #isClosing = false;

  constructor(
    locations: Locations,
    readonly machine: Machine,
    private readonly audit: AuditLog,
    private readonly logger: Logger,
  ) {
    const grants = new Grants(join(locations.state, "grants.json"));
    const own = ownFoldersOf(locations);
    const confiner = new Confiner(own);
    this.#queue = new ApprovalQueue((event) => audit.tryAppend(event));
    this.#pipeline = new Pipeline(own, confiner, audit, this.#queue, grants);
    this.terminals = new Terminals(locations, audit, logger, this.#pipeline, confiner);
    this.desk = new Desk(this.#queue, grants, this.#pipeline, audit);
    this.#tools = new TerminalTools(this.terminals, this.#pipeline);
    this.#stopping = new Stopping(this.terminals, audit);
    this.#confirming = new Confirming(this.#queue, this.#pipeline, this.desk);
    this.terminals.on("ended", ({ id }) => {
      this.#queue.withdraw(({ action }) => action.terminal?.id === id);
      grants.endFor(id);
    });
  }

  /** Throws if the client's policy does not load. */
  connect(principal: string, inputs: PolicyInputs): Client {
    return new Client(principal, inputs, this.machine, this.audit, this.logger.child({ principal }));
  }

  disconnect(client: Client): void {
    this.terminals.release(client);
    this.#queue.withdraw((approval) => this.#pipeline.askerOf(approval) === client);
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    this.#queue.withdraw(() => true);
    await this.terminals.closeAll("the daemon stopped");
    await this.terminals.confiner.close();
  }

  run(call: Call, args: RunArguments): Promise<Result> {
    return this.#limited(call, () => this.#tools.run(call, args));
  }

  open(call: Call, args: OpenArguments): Promise<Result> {
    return this.#limited(call, () => this.#tools.open(call, args));
  }

  send(call: Call, args: SendArguments): Promise<Result> {
    if (!isInterrupt(args)) return this.#limited(call, () => this.#tools.send(call, args));
    return this.#answered(call, () => this.#stopping.interrupt(call, this.#tools.find(call, args.terminal), args));
  }

  read(call: Call, args: ReadArguments): Promise<Result> {
    return this.#limited(call, () => this.#tools.read(call, args));
  }

  resize(call: Call, args: { terminal?: string; cols?: number; rows?: number }): Promise<Result> {
    return this.#limited(call, () => this.#tools.resize(call, args));
  }

  signal(call: Call, args: { terminal?: string; signal: NodeJS.Signals; wait_ms?: number }): Promise<Result> {
    if (!STOPPING_SIGNALS.includes(args.signal)) return this.#limited(call, () => this.#tools.signal(call, args));
    return this.#answered(call, () =>
      this.#stopping.signal(call, this.#tools.find(call, args.terminal), args.signal, args),
    );
  }

  list(call: Call, args: { project?: string }): Promise<Result> {
    return this.#limited(call, () => this.#tools.list(call, args));
  }

  closeTerminals(call: Call, args: CloseArguments): Promise<Result> {
    return this.#answered(call, () => this.#stopping.close(call, args));
  }

  check(call: Call, args: CheckArguments, runTool: string): Promise<Result> {
    return this.#limited(call, () => this.#tools.check(call, args, runTool));
  }

  confirm(call: Call, args: ConfirmArguments, dialog: Dialog | undefined): Promise<Result> {
    return this.#limited(call, () => this.#confirming.confirm(call, args, dialog));
  }

  /** For a call whose arguments are wrong: it is counted and recorded like any other. */
  refuse(call: Call, error: GateError): Promise<Result> {
    return this.#limited(call, () => Promise.reject(error));
  }

  #limited(call: Call, work: () => Promise<Result>): Promise<Result> {
    const { client, tool } = call;
    return this.#answered(call, async () => {
      const excess = await this.#rates.count(client.principal, tool, client.policy.settings.limits);
      if (excess?.first) throw excess.error;
      if (excess) return errorResult(excess.error);
      if (!this.#isClosing) return work();
      throw new GateError("unavailable", { what: "Nothing ran.", why: "The daemon is stopping.", next: "Call again." });
    });
  }

  async #answered(call: Call, work: () => Promise<Result>): Promise<Result> {
    const { client } = call;
    let result: Result;
    try {
      client.refresh();
      result = await work();
    } catch (error) {
      result = this.#failed(call, error);
    }
    client.logger.debug({ tool: call.tool, status: result.status, code: result.code }, "answered a call");
    const fault = client.policyFault;
    if (!fault) return result;
    return {
      ...result,
      warning: sentences(result.warning, `The last good policy is still in force. Tell the user: ${fault}`),
    };
  }

  #failed({ client, tool, signal }: Call, error: unknown): Result {
    if (!(error instanceof GateError) && !signal.aborted) client.logger.error({ err: error, tool }, "a call failed");
    const known =
      error instanceof GateError
        ? error
        : new GateError("internal", {
            what: "The call failed inside ptygate:",
            why: `${messageOf(error)}.`,
            next: "Check with terminal_read what ran, and ask the user to run `ptygate doctor`.",
          });
    const message = shortened(client.mask(known.message), MAX_MESSAGE_CHARS);
    if (known.code !== "audit_failed") {
      this.audit.tryAppend({ type: "refusal", principal: client.principal, tool, code: known.code, message });
    }
    return { ...errorResult(known), message };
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
