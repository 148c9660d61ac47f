import { once } from "node:events";
import { existsSync, type FSWatcher, watch } from "node:fs";
import type { Server, Socket } from "node:net";
import { join } from "node:path";
import { destination, type Logger, pino } from "pino";
import type { AccessEvent } from "../audit/events.js";
import type { Forwarder } from "../audit/export/forwarder.js";
import { AuditLog } from "../audit/write/audit-log.js";
import { type Account, accountOfPromise, bindToUser, impersonatedAccount, runAsRoot } from "../common/impersonation.js";
import { outdatedNotice, snapshotInstallation } from "../common/installation.js";
import type { Locations } from "../common/locations.js";
import { BUILD, PACKAGE_ROOT, VERSION } from "../common/package-info.js";
import type { Problem } from "../common/problem.js";
import { WebConsole } from "../console/web-console.js";
import type { Client } from "../gateway/client.js";
import { stagesOfMachine } from "../gateway/enforcement.js";
import { Gateway } from "../gateway/gateway.js";
import { AuthorizedOperatorApi } from "../gateway/human/authorized-operator-api.js";
import { hasUndo } from "../gateway/undo/change-trackers.js";
import { may, type Person } from "../identity/roles.js";
import { TokenStore } from "../identity/token-store.js";
import type { Settings } from "../policy/policy.js";
import { type MachineSupport, probeMachine } from "../sandbox/machine-support.js";
import { keepSupervisorOpen } from "../sandbox/supervisor/binary.js";
import { startAuditMaintenance, startForwarding } from "./audit-maintenance.js";
import { Authenticator } from "./authenticator.js";
import { Cleanup } from "./cleanup/cleanup.js";
import { closeTerminals } from "./close-terminals.js";
import { restartAdvice } from "./daemon-process.js";
import { asOnlyDaemon } from "./locks.js";
import { NetworkServices } from "./network-services.js";
import { startNotifications } from "./notify/notifications.js";
import { ProblemMonitor } from "./problem-monitor.js";
import { probeMachineForService } from "./service/startup.js";
import { daemonSettings, SYSTEM_ONLY } from "./settings.js";
import { SharedLimits } from "./shared-limits.js";
import { serveAgent } from "./sockets/agent-socket.js";
import { ConnectionTracker } from "./sockets/connection-tracker.js";
import { serveHuman } from "./sockets/human-socket.js";
import type { DaemonStatus } from "./sockets/protocol.js";
import type { SocketContext } from "./sockets/socket-context.js";
import { listen, type SocketName, socketFile } from "./sockets/unix-socket.js";
import { TokenService } from "./token-service.js";

const IDLE_EXIT_MS = 60_000;
/** How often an idle daemon with clients checks whether it is outdated, and an open console checks the disk. */
const CHECK_INTERVAL_MS = 3000;
const SOCKET_HANDLERS = { human: serveHuman, agent: serveAgent } as const;

interface DaemonOptions {
  /** Exit a minute after the last client and terminal have gone. */
  readonly exitsWhenIdle: boolean;
  readonly logLevel?: string;
}

/** Builds the gateway and the subsystems around it, and owns the process's lifetime. */
export class Daemon implements SocketContext {
  // Logs go to stderr: wherever a daemon runs, its stdout has another use.
  readonly logger: Logger = pino(destination({ fd: 2, sync: true }).on("error", () => undefined));
  readonly audit: AuditLog;
  readonly gateway: Gateway;
  readonly sharedLimits: SharedLimits;
  readonly authenticator: Authenticator;
  readonly tokens: TokenService;
  readonly network: NetworkServices;
  readonly console: WebConsole;
  readonly clients = new Set<Client>();
  readonly watchers = new Set<Socket>();
  readonly connections: ConnectionTracker;
  readonly settings: () => Settings;
  readonly stopped: Promise<void>;
  /** The daemon stopped without being asked to, so whatever supervises it should start another. */
  hasFailed = false;
  readonly #problems: ProblemMonitor;
  readonly #startedAt = new Date();
  readonly #servers: Server[] = [];
  readonly #sockets = new Map<Socket, SocketName>();
  readonly #stopping = new AbortController();
  readonly signal: AbortSignal = this.#stopping.signal;
  #idleTimer: NodeJS.Timeout | undefined;
  #socketWatcher: FSWatcher | undefined;
  #forwarder: Forwarder | undefined;

  constructor(
    readonly locations: Locations,
    private readonly options: DaemonOptions,
    machine: MachineSupport,
  ) {
    this.logger.level = options.logLevel ?? "info";
    const env = locations.isService ? SYSTEM_ONLY : process.env;
    this.settings = daemonSettings(env, (fault) => this.logger.error({ fault }, "the settings are broken"));
    const log = new AuditLog(locations, (error) => this.logger.error({ err: error }, "the audit log failed"));
    this.audit = bindToUser(undefined, log);
    this.gateway = new Gateway(locations, machine, this.audit, this.logger);
    const { audit, gateway, clients, settings, logger } = this;
    gateway.terminals.on("closed", () => this.#resetIdleTimer()).on("ended", () => this.#resetIdleTimer());
    gateway.wrapped.on("change", () => this.#resetIdleTimer());
    const tokens = new TokenStore(join(locations.state, "tokens.json"));
    this.authenticator = new Authenticator(gateway, settings, !!locations.isService, tokens);
    const { people } = this.authenticator;
    this.connections = new ConnectionTracker(people, settings, !!locations.isService);
    const record = (event: AccessEvent): void => void audit.tryAppend(event);
    this.sharedLimits = new SharedLimits(gateway.rateLimiter, record, logger);
    this.network = new NetworkServices(this, () => this.#resetIdleTimer());
    this.tokens = new TokenService(this, this.network.http);
    this.#problems = new ProblemMonitor(locations, audit, gateway.terminals, gateway.trackers);
    const problems = (person: Person): Problem[] => this.#problems.visibleTo(person, CHECK_INTERVAL_MS);
    const { operatorApi } = gateway;
    this.console = new WebConsole({ locations, operatorApi, people, record, clients, problems, settings, logger });
    this.console.on("use", () => this.#resetIdleTimer());
    gateway.urlOf = (terminal) => this.console.linkTo({ terminal });
    this.stopped = once(this.signal, "abort").then(() => this.#shutDown());
  }

  async start(): Promise<this> {
    // Before the console, or a page that reconnects would be told that its terminal is gone.
    await this.gateway.terminals.recovery.runAll();
    await this.console.start();
    await new Cleanup(this).start();
    // The agent socket comes last: a client that can connect to it assumes that the daemon is ready.
    for (const name of ["human", "agent"] as const) {
      const server = await listen(this.locations, name, (socket) => this.#serve(name, socket));
      this.#servers.push(server.on("error", (error) => this.logger.error({ err: error }, "a connection failed")));
    }
    this.audit.tryAppend({ type: "daemon", state: "started", version: VERSION, pid: process.pid });
    this.#forwarder = startForwarding(this);
    startAuditMaintenance(this);
    startNotifications(this, (request) => this.console.linkTo({ request }));
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => this.stop(signal));
    process.on("uncaughtException", (error) => this.#onUncaughtError(error, impersonatedAccount()));
    process.on("unhandledRejection", (error, promise) => this.#onUncaughtError(error, accountOfPromise(promise)));
    this.#watchSockets();
    const stopIfOutdated = (): unknown =>
      this.clients.size > 0 && this.#isIdle && outdatedNotice() && this.stopIfIdle();
    setInterval(stopIfOutdated, CHECK_INTERVAL_MS).unref();
    await this.network.start();
    this.#resetIdleTimer();
    this.logger.info({ version: VERSION, folder: this.locations.run }, "listening");
    return this;
  }

  stop(cause: string): void {
    if (!this.signal.aborted) this.logger.info({ cause }, "stopping");
    this.#stopping.abort();
  }

  /** Stops an outdated daemon, so that a client starts the current build, unless it is busy. True if it is stopping. */
  stopIfIdle(): boolean {
    if (this.#isIdle) this.stop("it is outdated");
    return this.signal.aborted;
  }

  /** A daemon that a human or systemd started, or that serves HTTP, is never idle: no client might start the next. */
  get #isIdle(): boolean {
    const { terminals, wrapped, operatorApi } = this.gateway;
    if (!this.options.exitsWhenIdle || this.network.http.isEnabled) return false;
    if (terminals.live().length + wrapped.size + operatorApi.waiting().length + this.watchers.size > 0) return false;
    // The output of a terminal that has exited may not have been read yet.
    if (terminals.all().some(({ ownership }) => ownership.hasClients)) return false;
    return [...this.clients].every(({ callsInFlight, policy }) => callsInFlight + policy.upstreams.length === 0);
  }

  /** Includes only what this person may see. */
  status(person: Person): DaemonStatus {
    const isVisible = ({ principal }: { principal: string }): boolean => may(person, "see", principal);
    const terminals = this.gateway.terminals.live().filter(isVisible);
    const operator = new AuthorizedOperatorApi(this.gateway.operatorApi, person, "cli");
    return {
      pid: process.pid,
      version: VERSION,
      build: BUILD,
      installation: PACKAGE_ROOT,
      problems: this.#problems.visibleTo(person),
      started_at: this.#startedAt.toISOString(),
      clients: [...this.clients].filter(isVisible).map((client) => ({
        principal: client.principal,
        workspace: client.workspace,
        level: client.policy.level,
        enforcement: client.enforcement.stages,
        undo: hasUndo(client),
        policy_fault: client.policyError,
      })),
      terminals: terminals.length + this.gateway.wrapped.live().filter(({ client }) => isVisible(client)).length,
      lasting_terminals: terminals.filter(({ terminal }) => terminal.pane).length,
      pending_approvals: operator.pendingIds().length,
      service: !!this.locations.isService,
      roles: person.roles,
      frozen: operator.frozen,
      console: this.console.status(),
      http: this.network.http.status(),
      limits: this.sharedLimits.status,
      enforcement: stagesOfMachine(this.gateway.machine),
    };
  }

  #serve(name: SocketName, socket: Socket): void {
    this.#sockets.set(socket, name);
    this.#resetIdleTimer();
    socket.once("close", () => {
      this.#sockets.delete(socket);
      this.#resetIdleTimer();
    });
    void SOCKET_HANDLERS[name](socket, this);
  }

  /** A user's tmux or files can make work for that user fail, which must not stop the service for everyone else. */
  #onUncaughtError(error: unknown, account: Account | undefined): void {
    if (!account) {
      this.logger.fatal({ err: error }, "the daemon failed");
      this.#fail("an uncaught error");
      return;
    }
    this.logger.error({ err: error, user: account.name }, "work for a user failed, and their terminals are closed");
    const theirs = this.gateway.terminals.all().filter(({ owner }) => owner.account?.uid === account.uid);
    void runAsRoot(() => closeTerminals(this.gateway, theirs, "an error in the service"));
  }

  #fail(cause: string): void {
    this.hasFailed ||= !this.signal.aborted;
    this.stop(cause);
  }

  /** Without its sockets, nobody could answer a request or stop the daemon, and its lock would block a successor. */
  #watchSockets(): void {
    const check = (): void => {
      const files = [socketFile(this.locations, "agent"), socketFile(this.locations, "human")];
      if (!files.every(existsSync)) this.#fail("its sockets were deleted");
    };
    try {
      this.#socketWatcher = watch(this.locations.run, check).on("error", check);
    } catch (error) {
      this.logger.warn({ err: error }, "the sockets cannot be watched");
    }
  }

  #resetIdleTimer(): void {
    clearTimeout(this.#idleTimer);
    if (this.console.isInUse || this.network.http.isEnabled) return;
    const { terminals, wrapped } = this.gateway;
    if (!this.options.exitsWhenIdle || this.#sockets.size + terminals.live().length + wrapped.size > 0) return;
    this.#idleTimer = setTimeout(() => this.stop("idle"), IDLE_EXIT_MS).unref();
  }

  /** Connections to the human socket stay open until the process exits, which is what `ptygate stop` waits for. */
  async #shutDown(): Promise<void> {
    this.#socketWatcher?.close();
    this.console.close();
    this.network.close();
    for (const server of this.#servers) server.close();
    await this.gateway.close();
    this.audit.tryAppend({ type: "daemon", state: "stopped", version: VERSION, pid: process.pid });
    this.audit.close();
    await this.#forwarder?.stop();
    // At exit, sockets close in any order, so a call made just after `ptygate stop` returns could still arrive here.
    for (const [socket, name] of this.#sockets) if (name === "agent") socket.destroy();
  }
}

/** Resolves to undefined when another daemon is already listening. The caller exits the process after `stopped`. */
export const startDaemon = (locations: Locations, options: DaemonOptions): Promise<Daemon | undefined> =>
  asOnlyDaemon(locations, async () => {
    const autoRestart = options.exitsWhenIdle
      ? " It also stops by itself once it has no terminal, request or watcher."
      : "";
    snapshotInstallation(restartAdvice(locations) + autoRestart);
    keepSupervisorOpen();
    const machine = await (locations.isService ? probeMachineForService() : probeMachine(locations.run));
    return new Daemon(locations, options, machine).start();
  });
