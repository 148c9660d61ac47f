import type { AuditLog } from "../../audit/write/audit-log.js";
import { advice, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { decisionEvent } from "../pipeline/decision-event.js";
import type { Call } from "../pipeline/plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { Result } from "../result.js";
import { DEFAULT_WAIT_MS, type WaitArguments, waitOf } from "../wait-arguments.js";
import { terminalResultOf } from "./terminal-result.js";

export interface CloseArguments {
  readonly terminal?: string;
  readonly project?: string;
}

/** Signals whose purpose is to end a program. Others trigger actions in it, and are judged like any call. */
export const STOPPING_SIGNALS: readonly string[] = ["SIGINT", "SIGTERM", "SIGKILL", "SIGHUP", "SIGQUIT"];

/** Interrupting and closing. No limit, rule or failing audit log blocks them, only a human who has the keyboard. */
export class StopTools {
  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly audit: AuditLog,
  ) {}

  async interrupt(call: Call, managed: ManagedTerminal, args: WaitArguments): Promise<Result> {
    const wait = waitOf(call, args, DEFAULT_WAIT_MS.send);
    managed.keyboard.assertNotTaken();
    managed.assertAcceptsInput();
    managed.terminal.assertInterruptible();
    managed.input.countTyped("\x03");
    this.#record(call, managed, { keys: ["ctrl+c"] });
    managed.input.clearPending();
    return terminalResultOf(managed, wait, (until) => managed.terminal.interrupt(until));
  }

  async signal(call: Call, managed: ManagedTerminal, signal: NodeJS.Signals, args: WaitArguments): Promise<Result> {
    managed.keyboard.assertNotTaken();
    if (signal === "SIGINT") managed.terminal.assertInterruptible();
    this.#record(call, managed, { signal });
    managed.exit.noteSignal(signal);
    return terminalResultOf(managed, waitOf(call, args, DEFAULT_WAIT_MS.send), (until) =>
      managed.terminal.signal(signal, until),
    );
  }

  async close(call: Call, args: CloseArguments): Promise<Result> {
    const closing = this.#select(call, args);
    for (const { keyboard } of closing) keyboard.assertNotTaken();
    const unreachable = closing.filter((managed) => managed.isLost && managed.spec.remote).map(({ name }) => name);
    for (const managed of closing) this.#record(call, managed);
    await Promise.all(closing.map((managed) => this.terminals.close(managed, "closed")));
    const closed = closing.map(({ id }) => id);
    const warning =
      unreachable.length > 0
        ? `The connection to ${unreachable.join(", ")} is down, so the shell there keeps running. To end it, open it by that name and close it.`
        : undefined;
    return { status: "done", terminal: args.terminal === undefined ? undefined : closed[0], closed, warning };
  }

  #select({ client }: Call, { terminal, project }: CloseArguments): ManagedTerminal[] {
    if ((terminal === undefined) === (project === undefined)) {
      throw new GateError("invalid", { what: "Nothing was closed.", next: "Give either terminal or project." });
    }
    if (terminal !== undefined) return [this.terminals.find(client, terminal)];
    const members = this.terminals.ownedBy(client.principal).filter((managed) => managed.spec.project === project);
    if (members.length > 0) return members;
    throw new GateError("not_found", {
      what: `No terminal belongs to project "${project}".`,
      next: advice`Use ${NAME.list} to see your terminals.`,
    });
  }

  #record({ client, tool }: Call, managed: ManagedTerminal, details?: Record<string, unknown>): void {
    const ruling = { decision: "allow", request: { kind: "tool", tool }, rules: [] } as const;
    this.audit.tryAppend(decisionEvent(client, { managed, cwd: managed.terminal.cwd, details }, ruling));
  }
}
