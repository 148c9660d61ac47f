import { EventEmitter } from "node:events";
import { basename } from "node:path";
import type { Logger } from "pino";
import { Recording, type RecordingOptions, recordingEvent } from "../../audit/recording/recording.js";
import type { AuditLog } from "../../audit/write/audit-log.js";
import { bindToUser, runAsRoot } from "../../common/impersonation.js";
import type { Locations } from "../../common/locations.js";
import { ellipsize } from "../../common/text/format.js";
import { MAX_TIMER_MS } from "../../common/timers.js";
import type { OpenRequest, Remote } from "../../policy/request.js";
import type { Allowed } from "../../policy/verdict.js";
import { openTerminal } from "../../terminal/open/open-terminal.js";
import type { RecoveredPane } from "../../terminal/open/persistent-pane.js";
import type { Terminal } from "../../terminal/terminal.js";
import type { TerminalOptions } from "../../terminal/terminal-types.js";
import type { Client } from "../client.js";
import type { Confiner, Elevation } from "../elevation/confiner.js";
import { stagesOf } from "../enforcement.js";
import { FileClock } from "../exec/file-clock.js";
import { TerminalGate } from "../exec/terminal-gate.js";
import type { Egress } from "../network/egress.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { DecisionBasis, ResultAfterAnswer } from "../pipeline/plan.js";
import { SshLoginQuestions } from "../secrets/ssh-login-questions.js";
import { keyFileOf, type OpenArguments, serialSettingsOf } from "../tools/open-arguments.js";
import type { OutputLog } from "../tools/output-log.js";
import type { ChangeTrackers } from "../undo/change-trackers.js";
import { TerminalChanges } from "../undo/terminal-changes.js";
import { ManagedTerminal, type TerminalEvents, type TerminalSpec } from "./managed-terminal.js";
import { openOptionsSchema } from "./open-options.js";
import {
  type PersistedOwnership,
  type PersistedTerminal,
  persistedTerminalOf,
  restoreProfile,
} from "./persisted-terminal.js";
import { remoteSessionOf } from "./remote-sessions.js";
import { sessionFor, sessionKeyOf, UserRuntimes } from "./user-runtimes.js";

export interface CreateOptions {
  readonly args?: OpenArguments;
  readonly basis: DecisionBasis;
  readonly elevation?: Elevation;
  readonly log?: OutputLog;
}

/** A terminal's clients, and the callback that gives the result once one of its held programs is answered. */
interface Parties {
  /** Decides the OS user and the redactor, also after a handoff. */
  readonly opener: Client;
  readonly owner: Client;
  readonly resultAfterAnswer: ResultAfterAnswer;
}

/** What a terminal is assembled from, whether it is new or recovered. */
interface Blueprint extends Parties {
  readonly spec: Omit<TerminalSpec, "stages">;
  readonly state: Partial<PersistedOwnership>;
  readonly size: { readonly cols: number; readonly rows: number };
  readonly command: string | undefined;
  readonly basis: DecisionBasis;
  readonly isSupervised: boolean;
  readonly login?: SshLoginQuestions;
  readonly log?: OutputLog;
}

/** The command is only displayed, and a tmux terminal stores it twice. */
const MAX_SHOWN_CHARS = 2000;

/** Ends the terminal's processes after `max_run_ms`. Its output stays readable, as after any exit. */
function limitRunTime({ spec: { options, createdAt }, terminal, exit, recording, owner }: ManagedTerminal): void {
  if (!options.max_run_ms) return;
  const end = (): void => {
    exit.noteTimeout();
    recording?.marker("its run time is up");
    terminal.close().catch((error) => owner.logger.error({ err: error }, "an overdue terminal could not be ended"));
  };
  const timer = setTimeout(end, Math.min(createdAt + options.max_run_ms - Date.now(), MAX_TIMER_MS)).unref();
  void terminal.ended.then(() => clearTimeout(timer));
}

/** Assembles a terminal from its backend, its exec gate and its recording. */
export class TerminalFactory {
  readonly userRuntimes: UserRuntimes;
  readonly clock: FileClock;

  constructor(
    private readonly locations: Locations,
    private readonly audit: AuditLog,
    private readonly logger: Logger,
    private readonly pipeline: Pipeline,
    readonly confiner: Confiner,
    readonly trackers: ChangeTrackers,
    private readonly egress: Egress,
  ) {
    this.userRuntimes = new UserRuntimes(locations);
    this.clock = new FileClock(locations.run);
  }

  /** `previous` is the lost persistent terminal that this one reconnects to. */
  async create(
    client: Client,
    verdict: Allowed<OpenRequest>,
    { args = {}, basis, elevation, log }: CreateOptions,
    {
      id,
      resultAfterAnswer,
      previous,
    }: { id: string; resultAfterAnswer: ResultAfterAnswer; previous?: ManagedTerminal },
  ): Promise<ManagedTerminal> {
    const { request } = verdict;
    const { remote, command, shell, cwd } = request;
    const { policy, principal } = client;
    const defaults = previous?.terminal ?? policy.settings.terminal;
    const { name = id, project = previous?.spec.project, cols = defaults.cols, rows = defaults.rows } = args;
    const { createdAt, options } = previous?.spec ?? {
      createdAt: Date.now(),
      options: openOptionsSchema.parse({ ...args, command: ellipsize(command ?? shell, MAX_SHOWN_CHARS), cwd }),
    };
    const profile = remote ? { isGated: false } : (elevation ?? this.confiner.profileFor(client));
    const env = { ...client.keptEnv, ...elevation?.env };
    let backend: Partial<TerminalOptions> = { env, separateStreams: args.separate_streams ?? false };
    let login: SshLoginQuestions | undefined;
    let reopen: OpenArguments | undefined;
    if (remote?.kind === "serial") backend = { serial: serialSettingsOf(args) };
    else if (remote) {
      login = new SshLoginQuestions(client, this.pipeline, request, { id, name }, resultAfterAnswer);
      const session = previous?.terminal.pane?.session ?? remoteSessionOf(principal, name);
      const ssh = { ...this.#sshOf(client, remote, args, { name, session }), askHuman: login.ask };
      backend = { ssh, alreadyRead: previous?.terminal.lastRead };
      const { host, user, port, key_path, log_file, persistent } = args;
      if (persistent) reopen = { kind: "ssh", host, user, port, key_path, log_file, name, persistent, rejoin: true };
    } else if (args.backend === "tmux") {
      const runtime = this.userRuntimes.of(client.account);
      runtime.tmux.locate(this.confiner.trustedDirectories(client, profile));
      const wanted = args.session ?? project ?? basename(client.workspace);
      const session = sessionFor(runtime, sessionKeyOf(principal, project), wanted);
      const fields = { id, name, project, command, basis, traits: options, createdAt };
      const record = persistedTerminalOf(client, profile, fields);
      const about = { ...record, seal: this.userRuntimes.sealOf(runtime, record) };
      backend = { ...backend, tmux: { server: runtime.tmux, session, about } };
    }
    return this.#assemble((common) => openTerminal(verdict, { ...common, ...backend }), {
      spec: { id, name, project, createdAt, remote, reopen, policy, profile, options },
      state: { label: (previous?.ownership ?? options).label },
      opener: client,
      owner: client,
      resultAfterAnswer,
      size: { cols, rows },
      command,
      basis,
      isSupervised: !remote && client.enforcement.isSupervised,
      login,
      log,
    });
  }

  /** Adopts a terminal that kept running in tmux. What was approved for its command is not carried over. */
  recover(
    recovered: RecoveredPane,
    record: PersistedTerminal,
    state: PersistedOwnership | undefined,
    parties: Parties,
    alreadyRead?: string,
  ): Promise<ManagedTerminal> {
    const { id, name, project, createdAt, opener, terms: policy, traits: options = {} } = record;
    const profile = restoreProfile(record);
    const { session, size } = recovered.pane;
    this.confiner.adopt(parties.opener, profile);
    this.userRuntimes.of(parties.opener.account).sessions.set(session, sessionKeyOf(opener.principal, project));
    return this.#assemble((common) => recovered.join({ ...common, alreadyRead }), {
      ...parties,
      spec: { id, name, project, createdAt, policy, profile, options },
      state: { ...state, label: state?.label ?? options.label },
      size,
      // Without a command, the exec gate would take what runs there for the shell's start-up files.
      command: record.command ?? "(a command from before the terminal was joined again)",
      basis: { ...record.basis, approved: [], isGrant: false },
      isSupervised: true,
    });
  }

  #sshOf(
    client: Client,
    { host, user, port }: Extract<Remote, { kind: "ssh" }>,
    args: OpenArguments,
    names: { name: string; session: string },
  ): Omit<NonNullable<TerminalOptions["ssh"]>, "askHuman"> {
    const { config } = client.policy.settings.ssh;
    const keyFile = keyFileOf(args, client);
    const flags = Object.entries({ "-F": config, "-l": user, "-p": port, "-i": keyFile });
    const sshWords = ["ssh", "-t", ...flags.flatMap(([flag, value]) => (value ? [flag, `${value}`] : [])), host];
    const expects = args.rejoin ? "old" : args.command === undefined ? undefined : "new";
    return {
      user: { env: client.env, home: client.home, folders: this.confiner.trustedDirectories(client), config, keyFile },
      persistent: args.persistent ? { ...names, expects, sshWords } : undefined,
    };
  }

  async #assemble(
    open: (common: TerminalOptions) => Promise<Terminal>,
    blueprint: Blueprint,
  ): Promise<ManagedTerminal> {
    const { spec, opener, owner, size, resultAfterAnswer, command, basis, isSupervised, login, log } = blueprint;
    const { id, name, profile } = spec;
    const { isGated, confinement } = profile;
    let managed: ManagedTerminal | undefined;
    const { confiner, pipeline, clock } = this;
    const outlivesClients = (): boolean => managed?.outlivesClients ?? true;
    const changes = spec.remote ? undefined : new TerminalChanges(this.trackers, opener, id, () => gate?.sandboxes);
    const parts = {
      pipeline,
      confiner,
      egress: this.egress,
      clock,
      terminal: { id, name },
      profile,
      resultAfterAnswer,
      outlivesClients,
      changes,
    };
    const gate: TerminalGate | undefined = isGated ? new TerminalGate(owner, parts, command, basis) : undefined;
    if (command !== undefined) changes?.begin(owner, { command: owner.mask(command), call: basis.call });
    const onHold = new AbortController();
    for (const source of [gate, login]) source?.once("hold", () => onHold.abort());
    const events: TerminalEvents = new EventEmitter();
    events.setMaxListeners(0);
    gate?.on("hold", () =>
      events.emit("notice", `A program waits for approval: request ${gate.pendingHold()?.approval.id}.`),
    );
    const recording = this.#recordingOf(blueprint);
    let hasTmuxClient = false;
    const terminal = await open({
      id,
      name,
      env: {},
      ...size,
      separateStreams: false,
      maxReadableBytes: spec.options.buffer_bytes,
      folder: this.userRuntimes.of(opener.account).folder,
      redactor: opener.redactor,
      supervision: isSupervised ? { gate: gate?.handlerFor(), confinement } : undefined,
      stopWaiting: onHold.signal,
      onOutput(bytes) {
        recording?.output(bytes);
        log?.write(bytes);
        events.emit("output", bytes);
      },
      onInternalLine(line) {
        const client = managed?.owner ?? owner;
        pipeline.append(client, { type: "internal", terminal: id, principal: client.principal, ...line });
      },
      onTmuxClient: (isPresent) => {
        if (isPresent === hasTmuxClient) return;
        hasTmuxClient = isPresent;
        const { principal } = managed ?? owner;
        const state = isPresent ? "tmux_attached" : "tmux_detached";
        this.audit.tryAppend({ type: "holding", state, terminal: id, principal, via: "tmux" });
        recording?.marker(isPresent ? "a human attached with tmux" : "the human left tmux");
      },
    }).catch(async (error) => {
      changes?.attach(undefined);
      if (login?.pendingApproval) pipeline.holds.withdraw(login.pendingApproval);
      await recording?.close();
      throw error;
    });
    const fullSpec = { ...spec, stages: stagesOf(profile) };
    const bound = bindToUser(opener.account, terminal, ["pane", "human"]);
    managed = new ManagedTerminal(fullSpec, bound, events, gate, changes, login, recording, {
      ...blueprint.state,
      owner,
    });
    changes?.attach(bound);
    limitRunTime(managed);
    return managed;
  }

  #recordingOf({ spec: { id, policy }, size, opener }: Blueprint): Recording | undefined {
    const { audit } = policy.settings;
    if (!audit.recordings) return undefined;
    const options: RecordingOptions = {
      folder: this.locations.recordings,
      terminal: id,
      ...size,
      maxBytes: audit.recording_max_bytes,
      redactor: opener.redactor,
      onError: (error) => this.logger.error({ err: error, terminal: id }, "a recording failed"),
      onClosed: (seal) => this.audit.tryAppend(recordingEvent(seal)),
    };
    return runAsRoot(() => bindToUser(undefined, new Recording(options)));
  }
}
