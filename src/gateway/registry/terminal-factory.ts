import { EventEmitter } from "node:events";
import { basename } from "node:path";
import type { Logger } from "pino";
import { Recording, type RecordingOptions, recordingEvent } from "../../audit/recording/recording.js";
import type { AuditLog } from "../../audit/write/audit-log.js";
import { bindToUser, runAsRoot } from "../../common/impersonation.js";
import type { Locations } from "../../common/locations.js";
import { ellipsize } from "../../common/text/format.js";
import type { OpenRequest, Remote } from "../../policy/request.js";
import type { Allowed } from "../../policy/verdict.js";
import type { RecoveredPane } from "../../terminal/backends/tmux/persistent-pane.js";
import { openTerminal } from "../../terminal/open/open-terminal.js";
import type { Terminal, TerminalOptions } from "../../terminal/terminal-types.js";
import type { Client } from "../client.js";
import type { Confiner, Elevation, ExecutionProfile } from "../elevation/confiner.js";
import { stagesOf } from "../enforcement.js";
import { FileClock } from "../exec/file-clock.js";
import { TerminalGate } from "../exec/terminal-gate.js";
import { PendingInput } from "../input/pending-input.js";
import type { FollowUp, Pipeline } from "../pipeline/pipeline.js";
import type { DecisionBasis } from "../pipeline/plan.js";
import { SshLoginQuestions } from "../secrets/ssh-login-questions.js";
import { keyFileOf, type OpenArguments, serialSettingsOf } from "../tools/open-arguments.js";
import type { OutputLog } from "../tools/output-log.js";
import { KeyboardOwner } from "./keyboard-owner.js";
import { isKept, type ManagedTerminal, type TerminalEvents } from "./managed-terminal.js";
import { limitRunTime, type OpenOptions, openOptionsSchema } from "./open-options.js";
import {
  type PersistedTerminal,
  persistedOwnershipSchema,
  persistedTerminalOf,
  restoreProfile,
} from "./persisted-terminal.js";
import { remoteSessionOf } from "./remote-sessions.js";
import { sessionFor, UserRuntimes } from "./user-runtimes.js";

export interface CreateOptions {
  readonly args?: OpenArguments;
  readonly basis: DecisionBasis;
  readonly widening?: Elevation;
  readonly log?: OutputLog;
}

/** All that a terminal is made from, whether it is new or was there already. */
interface Makings extends Pick<ManagedTerminal, "id" | "name" | "project" | "policy" | "setting" | "createdAt"> {
  readonly opener: Client;
  readonly owner: Client;
  readonly size: { readonly cols: number; readonly rows: number };
  readonly command: string | undefined;
  readonly basis: DecisionBasis;
  readonly follow: FollowUp;
  readonly remote?: Remote;
  readonly login?: SshLoginQuestions;
  readonly reopen?: OpenArguments;
  readonly traits: OpenOptions;
  readonly log?: OutputLog;
}

/** It is only shown, and is stored twice with a tmux terminal. */
const MAX_SHOWN_CHARS = 2000;

const startedWith = ({ command, shell }: OpenRequest): string => ellipsize(command ?? shell, MAX_SHOWN_CHARS);

/** Puts a terminal together with its gate, its recording and its backend. */
export class TerminalFactory {
  readonly userRuntimes: UserRuntimes;
  readonly #clock: FileClock;

  constructor(
    private readonly locations: Locations,
    private readonly audit: AuditLog,
    private readonly logger: Logger,
    private readonly pipeline: Pipeline,
    readonly confiner: Confiner,
  ) {
    this.userRuntimes = new UserRuntimes(locations);
    this.#clock = new FileClock(locations.run);
  }

  /** `before` is the persistent terminal that this one joins again. */
  async create(
    client: Client,
    verdict: Allowed<OpenRequest>,
    { args = {}, basis, widening, log }: CreateOptions,
    { id, follow, before }: { id: string; follow: FollowUp; before?: ManagedTerminal },
  ): Promise<ManagedTerminal> {
    const { request } = verdict;
    const { remote, command } = request;
    const { policy, principal } = client;
    const defaults = before?.terminal ?? policy.settings.terminal;
    const { name = id, project = before?.project, cols = defaults.cols, rows = defaults.rows } = args;
    const setting = remote ? { isGated: false } : (widening ?? this.confiner.profileFor(client));
    const traits =
      before?.traits ?? openOptionsSchema.parse({ ...args, command: startedWith(request), cwd: request.cwd });
    const common = { id, name, project, command, basis, traits, createdAt: before?.createdAt ?? Date.now() };
    const env = { ...client.keptEnv, ...widening?.env };
    let options: Partial<TerminalOptions> = { env, separateStreams: args.separate_streams ?? false };
    let far: Pick<Makings, "login" | "reopen"> = {};
    if (remote?.kind === "serial") options = { serial: serialSettingsOf(args) };
    else if (remote) {
      const login = new SshLoginQuestions(client, this.pipeline, request, { id, name }, follow);
      const session = before?.terminal.pane?.session ?? remoteSessionOf(principal, name);
      const ssh = { ...this.#sshOf(client, remote, args, { name, session }), askHuman: login.ask };
      options = { ssh, alreadyRead: before?.terminal.lastRead };
      const { host, user, port, key_path, log_file } = args;
      far = {
        login,
        reopen: ssh.persistent && {
          kind: "ssh",
          host,
          user,
          port,
          key_path,
          log_file,
          name,
          persistent: true,
          rejoin: true,
        },
      };
    } else if (args.backend === "tmux") {
      const seat = this.userRuntimes.of(client.account);
      seat.tmux.locate(this.confiner.trustedDirectories(client, setting));
      const session = sessionFor(seat, principal, project, args.session ?? project ?? basename(client.workspace));
      const about = persistedTerminalOf(client, setting, common);
      options = {
        ...options,
        tmux: { server: seat.tmux, session, about: { ...about, seal: this.userRuntimes.sealOf(seat, about) } },
      };
    }
    const supervised = !remote && client.enforcement.isSupervised;
    const makings = {
      ...common,
      ...far,
      opener: client,
      owner: client,
      policy,
      setting,
      size: { cols, rows },
      follow,
      remote,
      log,
    };
    return this.#make(makings, supervised, (given) => openTerminal(verdict, { ...given, ...options }));
  }

  /** Takes up a terminal that went on in tmux. What was approved for its command is not carried over. */
  recover(
    survivor: RecoveredPane,
    about: PersistedTerminal,
    rest: Pick<Makings, "opener" | "owner" | "follow">,
    alreadyRead?: string,
  ): Promise<ManagedTerminal> {
    const setting = restoreProfile(about);
    const { session, size } = survivor.pane;
    this.confiner.adopt(rest.opener, setting);
    this.userRuntimes
      .of(rest.opener.account)
      .sessions.set(session, JSON.stringify([about.opener.principal, about.project]));
    const basis = { ...about.basis, approved: [], isGrant: false };
    // With no command, what runs there would pass for the shell's start-up files.
    const command = about.command ?? "(a command from before the terminal was joined again)";
    const label = persistedOwnershipSchema.safeParse(survivor.pane.holder).data?.label ?? about.traits?.label;
    const traits = { ...about.traits, label };
    const makings = {
      ...about,
      ...rest,
      traits,
      project: about.project,
      policy: about.terms,
      setting,
      size,
      basis,
      command,
    };
    return this.#make(makings, true, (options) => survivor.join({ ...options, alreadyRead }));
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

  async #make(
    makings: Makings,
    isSupervised: boolean,
    open: (options: TerminalOptions) => Promise<Terminal>,
  ): Promise<ManagedTerminal> {
    const { id, name, project, opener, owner, policy, setting, size, follow, remote, login, reopen, createdAt } =
      makings;
    const { isGated, confinement }: ExecutionProfile = setting;
    let held: ManagedTerminal | undefined;
    const { confiner, pipeline } = this;
    const parts = {
      pipeline,
      confiner,
      clock: this.#clock,
      terminal: { id, name },
      setting,
      follow,
      isKept: () => !held || isKept(held),
    };
    const programs = isGated ? new TerminalGate(owner, parts, makings.command, makings.basis) : undefined;
    const onHold = new AbortController();
    for (const asker of [programs, login]) asker?.once("hold", () => onHold.abort());
    const events: TerminalEvents = new EventEmitter();
    events.setMaxListeners(0);
    programs?.on("hold", () =>
      events.emit("notice", `A program waits for approval: request ${programs.pendingHold()?.approval.id}.`),
    );
    const recording = this.#recordingOf(makings);
    const terminal = await open({
      id,
      name,
      env: {},
      ...size,
      separateStreams: false,
      bufferBytes: makings.traits.buffer_bytes,
      folder: this.userRuntimes.of(opener.account).folder,
      redactor: opener.redactor,
      supervision: isSupervised ? { gate: programs?.handlerFor(), confinement } : undefined,
      stopWaiting: onHold.signal,
      onOutput(bytes) {
        recording?.output(bytes);
        makings.log?.write(bytes);
        events.emit("output", bytes);
      },
      onInternalLine(line) {
        const client = held?.owner ?? owner;
        pipeline.append(client, { type: "internal", terminal: id, principal: client.principal, ...line });
      },
      onTmuxClient: this.#visitorLog(id, () => (held ?? owner).principal, recording),
    }).catch(async (error) => {
      const asked = login?.waiting();
      if (asked) pipeline.withdraw(asked);
      await recording?.close();
      throw error;
    });
    held = {
      ...{
        id,
        name,
        project,
        policy,
        terminal: bindToUser(opener.account, terminal, ["pane", "human"]),
        setting,
        programs,
        recording,
        remote,
        login,
        reopen,
        events,
        createdAt,
      },
      principal: owner.principal,
      owner,
      holder: new KeyboardOwner(),
      secrets: [],
      traits: makings.traits,
      usage: { typedBytes: 0 },
      enforcement: stagesOf(isGated, !!confinement),
      clients: new Set(owner.isDisconnected ? [] : [owner]),
      lastUsedAt: Date.now(),
      pendingInput: PendingInput.NONE,
      typing: Promise.resolve(),
    };
    limitRunTime(held);
    return held;
  }

  #visitorLog(
    terminal: string,
    principalNow: () => string,
    recording: Recording | undefined,
  ): (isPresent: boolean) => void {
    let wasPresent = false;
    return (isPresent) => {
      if (isPresent === wasPresent) return;
      wasPresent = isPresent;
      const state = isPresent ? "tmux_attached" : "tmux_detached";
      this.audit.tryAppend({ type: "holding", state, terminal, principal: principalNow(), via: "tmux" });
      recording?.marker(isPresent ? "a human attached with tmux" : "the human left tmux");
    };
  }

  #recordingOf({ id, size, opener, policy }: Makings): Recording | undefined {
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
