import { readlinkSync } from "node:fs";
import { tryOrUndefined } from "../../common/errors.js";
import { type ProcessStatus, processStatus } from "../../common/process/procfs.js";
import { invocationOfArgv, isShell } from "../../policy/analyze/invocation.js";
import type { HeldExec } from "../../sandbox/supervisor/supervisor.js";
import { shellTextOf } from "../../shell/shell-text.js";
import type { FileClock } from "../exec/file-clock.js";
import { GatedCommand } from "../exec/gated-command.js";
import { Lineage, type ProcessOrigin, type SupervisedPid, type TrackedProcess } from "../exec/lineage.js";
import type { AgentLaunch } from "./agent-launch.js";
import { OpenEndedCommand } from "./open-ended-command.js";

/** A shell that the agent has started for a tool call, with all that it starts. */
export class ShellCommand extends GatedCommand {
  constructor(
    readonly shell: ProcessStatus,
    ...rest: ConstructorParameters<typeof GatedCommand>
  ) {
    super(...rest);
  }
}

/** Records a shell command in the log, and throws if it cannot. */
type RecordCommand = (text: string, cwd: string) => GatedCommand["basis"];

const outputOf = (pid: number): string | undefined => tryOrUndefined(() => readlinkSync(`/proc/${pid}/fd/1`));

/** The text after `-c`, which may be one of several letters, as in `-lc`. */
function scriptOf([, ...args]: readonly string[]): string | undefined {
  const flag = args.findIndex((word) => /^-[a-zA-Z]*c[a-zA-Z]*$/.test(word));
  return flag < 0 ? undefined : args.slice(flag + 1).find((word) => !word.startsWith("-"));
}

/**
 * Divides a wrapped agent's processes into commands, so that an approval covers one of them and not the whole run.
 * Nothing announces a tool call, so each program that the client starts is taken for one.
 */
export class AgentCommands {
  readonly lineage = new Lineage();
  /** The client's own processes belong to this one. */
  readonly own: GatedCommand;
  /** The processes that run the client, one of its helpers, or a shell that begins a command. */
  readonly #expected = new WeakSet<TrackedProcess>();
  /** For each process that began a command, that command. */
  readonly #begun = new WeakMap<TrackedProcess, GatedCommand>();
  /** The commands that are one of the client's helpers. */
  readonly #helping = new WeakSet<GatedCommand>();
  #output: string | undefined;

  constructor(
    text: string,
    basis: GatedCommand["basis"],
    private readonly launch: Pick<AgentLaunch, "profile" | "isOwnProgram" | "isHelper" | "isPreamble" | "commandIn">,
    private readonly clock: FileClock,
    private readonly record: RecordCommand,
  ) {
    this.own = new OpenEndedCommand(text, basis, clock.now());
  }

  noteRoot(root: number): void {
    this.#output = outputOf(root);
  }

  originOf(process: SupervisedPid | HeldExec): ProcessOrigin {
    const origin = this.lineage.originOf(process, this.own, this.own);
    if (!("argv" in process)) return origin;
    const isStartedByClient = origin.command === this.own && this.#isFromClient(origin);
    const { command } = this.#onExec(process, origin);
    const mayHelp = command !== this.own && (isStartedByClient || this.#helping.has(command));
    if (mayHelp && !process.isTraced && this.launch.isHelper(process)) {
      this.#helping.add(command);
      this.#expected.add(origin.process);
    } else if (!process.isTraced && this.launch.isPreamble(process)) this.#expected.add(origin.process);
    return origin;
  }

  isExpected({ process }: ProcessOrigin): boolean {
    return this.#expected.has(process);
  }

  /** A server or a launcher may run for hours, so a program of theirs that needs approval gets one just for itself. */
  separate(exec: HeldExec, origin: ProcessOrigin): void {
    const { command, process } = origin;
    if (command instanceof ShellCommand || this.#begun.get(process) === command) return;
    this.#begin(origin, new OpenEndedCommand(shellTextOf(exec.argv), command.basis, command.sinceNs));
  }

  /** The client may use its model's key, so no command may pass for it, not even as an orphan. */
  #isFromClient({ parent }: ProcessOrigin): boolean {
    return parent?.command === this.own && this.#expected.has(parent);
  }

  #onExec(exec: HeldExec, origin: ProcessOrigin): ProcessOrigin {
    const { command, process } = origin;
    this.#expected.delete(process);
    if (command instanceof ShellCommand) return origin;
    if (exec.pid === exec.root || (this.#isFromClient(origin) && !exec.isTraced && this.launch.isOwnProgram(exec))) {
      this.#expected.add(process);
      return this.#begin(origin, this.own);
    }
    const isNewShell = !exec.isTraced && this.#isInstalledShell(exec.file);
    if (!isNewShell && command !== this.own) return origin;
    const script = isNewShell ? scriptOf(exec.argv) : undefined;
    const text = script === undefined ? shellTextOf(exec.argv) : this.launch.commandIn(script);
    const status = processStatus(exec.pid);
    if (isNewShell) this.#expected.add(process);
    // A tool's output is captured. A shell that shares another's is a launcher, as under npx. One with no `-c` may start
    // a server, or read the commands of many tool calls.
    const isLauncher = (): boolean => [this.#output, outputOf(origin.parentPid)].includes(outputOf(exec.pid));
    if (script === undefined || !status || isLauncher())
      return this.#begin(origin, new OpenEndedCommand(text, this.own.basis, this.clock.now()));
    return this.#begin(origin, new ShellCommand(status, text, this.record(text, exec.cwd), this.clock.now()));
  }

  /** A shell needs no rule at level high, and the agent can give any program a shell's name. */
  #isInstalledShell(file: string): boolean {
    const { zones } = this.launch.profile.confinement;
    return isShell(invocationOfArgv([file])) && zones.accessAt(file) === "read" && !zones.isInWritableZone(file);
  }

  #begin(origin: ProcessOrigin, command: GatedCommand): ProcessOrigin {
    if (command !== this.own) this.#begun.set(origin.process, command);
    origin.process.command = origin.command = command;
    return origin;
  }
}
