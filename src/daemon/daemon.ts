import { existsSync, type FSWatcher, watch } from "node:fs";
import type { Server, Socket } from "node:net";
import { join } from "node:path";
import { destination, type Logger, pino } from "pino";
import type { AccessEvent } from "../audit/events.js";
import type { Forwarder } from "../audit/export/forwarder.js";
import type { KeyEvent } from "../audit/maintenance-events.js";
import { AuditLog } from "../audit/write/audit-log.js";
import { type Account, accountOfPromise, bindToUser, impersonatedAccount, runAsRoot } from "../common/impersonation.js";
import { outdatedNotice, snapshotInstallation } from "../common/installation.js";
import type { Locations } from "../common/locations.js";
import { BUILD, PACKAGE_ROOT, VERSION } from "../common/package-info.js";
import type { Problem } from "../common/problem.js";
import { WebConsole } from "../console/web-console.js";
import type { Client } from "../gateway/client.js";
import { stagesOf } from "../gateway/enforcement.js";
import { Gateway } from "../gateway/gateway.js";
import { may, type Person } from "../identity/roles.js";
import { TokenStore } from "../identity/token-store.js";
import type { Settings } from "../policy/policy.js";
import { type MachineSupport, probeMachine } from "../sandbox/machine-support.js";
import { keepSupervisorOpen } from "../sandbox/supervisor/binary.js";
import { startAuditMaintenance } from "./audit-maintenance.js";
import { Authenticator } from "./authenticator.js";
import { Cleanup } from "./cleanup/cleanup.js";
import { closeTerminals } from "./close-terminals.js";
import { restartAdvice } from "./daemon-process.js";
import { startForwarding } from "./forwarding.js";
import { asOnlyDaemon } from "./locks.js";
import { NetworkServices } from "./network-services.js";
import { startNotifications } from "./notify/notifications.js";
import { ProblemMonitor } from "./problem-monitor.js";
import { probeMachineForService } from "./service/startup.js";
import { daemonSettings, SYSTEM_ONLY } from "./settings.js";
import { serveAgent } from "./sockets/agent-socket.js";
import { ConnectionTracker } from "./sockets/connection-tracker.js";
import { serveHuman } from "./sockets/human-socket.js";
import type { DaemonStatus } from "./sockets/protocol.js";
import { listen, type SocketName, socketFile } from "./sockets/unix-socket.js";
import { TokenService } from "./token-service.js";

const IDLE_EXIT_MS = 60_000;
/** How often an idle daemon that has clients looks at its installation, and an open console at the disk. */
const CHECK_INTERVAL_MS = 3000;
const SOCKET_HANDLERS = { human: serveHuman, agent: serveAgent } as const;

interface DaemonOptions {
  /** Leave a minute after the last client and terminal. */
  readonly exitsWhenIdle: boolean;
  readonly logLevel?: string;
}

export class Daemon {
  // On stderr: wherever a daemon runs, stdout belongs to someone else.
  readonly logger: Logger = pino(destination({ fd: 2, sync: true }).on("error", () => undefined));
  readonly gateway: Gateway;
  readonly authenticator: Authenticator;
  readonly tokens: TokenService;
  readonly network: NetworkServices;
  readonly console: WebConsole;
  readonly clients = new Set<Client>();
  /** The connections of `approvals --watch`. */
  readonly watchers = new Set<Socket>();
  readonly connections: ConnectionTracker;
  readonly settings: () => Settings;
  readonly stopped: Promise<void>;
  /** Nobody asked it to stop, so whatever supervises it should start another. */
  hasFailed = false;
  readonly #audit: AuditLog;
  readonly #cleanup: Cleanup;
  readonly #problems: ProblemMonitor;
  readonly #startedAt = new Date();
  readonly #servers: Server[] = [];
  readonly #connections = new Map<Socket, SocketName>();
  readonly #stopping = new AbortController();
  #idleTimer: NodeJS.Timeout | undefined;
  #watcher: FSWatcher | undefined;
  #forwarder: Forwarder | undefined;

  constructor(
    private readonly locations: Locations,
    private readonly options: DaemonOptions,
    machine: MachineSupport,
  ) {
    this.logger.level = options.logLevel ?? "info";
    const env = locations.isService ? SYSTEM_ONLY : process.env;
    this.settings = daemonSettings(env, (fault) => this.logger.error({ fault }, "the settings are broken"));
    const log = new AuditLog(locations, (error) => this.logger.error({ err: error }, "the audit log failed"));
    this.#audit = bindToUser(undefined, log);
    this.gateway = new Gateway(locations, machine, this.#audit, this.logger);
    this.gateway.terminals.on("closed", () => this.#considerLeaving()).on("ended", () => this.#considerLeaving());
    const { gateway, clients, settings, logger } = this;
    const tokens = new TokenStore(join(locations.state, "tokens.json"));
    this.authenticator = new Authenticator(gateway, settings, !!locations.isService, tokens);
    const { people } = this.authenticator;
    this.connections = new ConnectionTracker(people, settings, !!locations.isService);
    const parts = {
      locations,
      gateway,
      authenticator: this.authenticator,
      audit: this.#audit,
      clients,
      settings,
      logger,
    };
    this.#cleanup = new Cleanup(parts);
    this.network = new NetworkServices(parts, () => this.#considerLeaving());
    this.tokens = new TokenService(parts, this.network.http);
    const record = (event: AccessEvent): void => void this.#audit.tryAppend(event);
    this.#problems = new ProblemMonitor(locations, this.#audit, gateway.terminals);
    const problems = (person: Person): Problem[] => this.#problems.visibleTo(person, CHECK_INTERVAL_MS);
    this.console = new WebConsole({
      locations,
      operatorApi: gateway.operatorApi,
      people,
      record,
      clients,
      problems,
      settings,
      logger,
    });
    this.console.on("use", () => this.#considerLeaving());
    gateway.urlOf = (terminal) => this.console.linkTo({ terminal });
    const asked = new Promise((resolve) => this.#stopping.signal.addEventListener("abort", resolve));
    this.stopped = asked.then(() => this.#shutDown());
  }

  async start(): Promise<this> {
    await this.console.start();
    await this.gateway.terminals.recoverAll();
    await this.#cleanup.start(this.#stopping.signal);
    // The agent socket last: a starter that reaches it takes the daemon to be ready.
    for (const name of ["human", "agent"] as const) {
      const server = await listen(this.locations, name, (socket) => this.#serve(name, socket));
      this.#servers.push(server.on("error", (error) => this.logger.error({ err: error }, "a connection failed")));
    }
    this.#audit.tryAppend({ type: "daemon", state: "started", version: VERSION, pid: process.pid });
    const { locations, settings, logger } = this;
    this.#forwarder = startForwarding(locations, settings, logger);
    startAuditMaintenance({ locations, audit: this.#audit, settings, logger, signal: this.#stopping.signal });
    const linkTo = (request: string): string | undefined => this.console.linkTo({ request });
    startNotifications({ gateway: this.gateway, settings, logger, linkTo, signal: this.#stopping.signal });
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => this.stop(signal));
    process.on("uncaughtException", (error) => this.#onFault(error, impersonatedAccount()));
    process.on("unhandledRejection", (error, promise) => this.#onFault(error, accountOfPromise(promise)));
    this.#watchSockets();
    setInterval(
      () => this.clients.size > 0 && this.#isIdle && outdatedNotice() && this.stopIfIdle(),
      CHECK_INTERVAL_MS,
    ).unref();
    await this.network.start();
    this.#considerLeaving();
    this.logger.info({ version: VERSION, folder: this.locations.run }, "listening");
    return this;
  }

  stop(cause: string): void {
    if (!this.#stopping.signal.aborted) this.logger.info({ cause }, "stopping");
    this.#stopping.abort();
  }

  /** Stops, so that a client starts the current build, unless that would end anyone's work. Says whether it does. */
  stopIfIdle(): boolean {
    if (this.#isIdle) this.stop("it is outdated");
    return this.#stopping.signal.aborted;
  }

  /** One that a human or systemd started, or that serves HTTP, is never idle: no client might start the next. */
  get #isIdle(): boolean {
    const { terminals, operatorApi: desk } = this.gateway;
    if (!this.options.exitsWhenIdle || this.network.http.isEnabled) return false;
    if (terminals.live().length + desk.pendingIds().length + this.watchers.size > 0) return false;
    // The output of one that has ended may not have been read yet.
    if (terminals.all().some(({ ownership }) => ownership.hasClients)) return false;
    return [...this.clients].every(({ callsInFlight, policy }) => callsInFlight + policy.upstreams.length === 0);
  }

  rotateAuditKey(by: string): KeyEvent {
    return this.#audit.rotateKey(by);
  }

  /** As far as it is this person's to know. */
  status(person: Person): DaemonStatus {
    const isVisible = ({ principal }: { principal: string }): boolean => may(person, "see", principal);
    const terminals = this.gateway.terminals.live().filter(isVisible);
    const desk = this.gateway.operatorApi.authorize(person, "cli");
    const { gate, bubblewrap, landlock } = this.gateway.machine;
    return {
      pid: process.pid,
      version: VERSION,
      build: BUILD,
      installation: PACKAGE_ROOT,
      problems: this.#problems.visibleTo(person),
      started_at: this.#startedAt.toISOString(),
      clients: [...this.clients]
        .filter(isVisible)
        .map(({ principal, workspace, policy, policyError: policyFault, enforcement: layers }) => ({
          principal,
          workspace,
          level: policy.level,
          enforcement: layers.enforcement,
          policy_fault: policyFault,
        })),
      terminals: terminals.length,
      lasting_terminals: terminals.filter(({ terminal }) => terminal.pane).length,
      pending_approvals: desk.pendingIds().length,
      service: !!this.locations.isService,
      roles: person.roles,
      frozen: desk.frozen,
      console: this.console.status(),
      http: this.network.http.status(),
      limits: this.network.limits.status,
      enforcement: stagesOf(!!gate.works, !!(bubblewrap.works ?? landlock.works)),
    };
  }

  #serve(name: SocketName, socket: Socket): void {
    this.#connections.set(socket, name);
    this.#considerLeaving();
    socket.once("close", () => {
      this.#connections.delete(socket);
      this.#considerLeaving();
    });
    void SOCKET_HANDLERS[name](socket, this);
  }

  /** A user's tmux and files can make work for that user fail, and must not stop the service for the others. */
  #onFault(error: unknown, account: Account | undefined): void {
    if (!account) {
      this.logger.fatal({ err: error }, "the daemon failed");
      this.#fail("a fault");
      return;
    }
    this.logger.error({ err: error, user: account.name }, "work for a user failed, and their terminals are closed");
    const theirs = this.gateway.terminals.all().filter(({ owner }) => owner.account?.uid === account.uid);
    void runAsRoot(() => closeTerminals(this.gateway, theirs, "a fault in the service"));
  }

  #fail(cause: string): void {
    this.hasFailed ||= !this.#stopping.signal.aborted;
    this.stop(cause);
  }

  /** With its sockets deleted nobody could answer a request or stop it, and its lock would keep a successor out. */
  #watchSockets(): void {
    const check = (): void => {
      const files = [socketFile(this.locations, "agent"), socketFile(this.locations, "human")];
      if (!files.every(existsSync)) this.#fail("its sockets were deleted");
    };
    try {
      this.#watcher = watch(this.locations.run, check).on("error", check);
    } catch (error) {
      this.logger.warn({ err: error }, "the sockets cannot be watched");
    }
  }

  #considerLeaving(): void {
    clearTimeout(this.#idleTimer);
    if (this.console.isInUse || this.network.http.isEnabled) return;
    if (!this.options.exitsWhenIdle || this.#connections.size + this.gateway.terminals.live().length > 0) return;
    this.#idleTimer = setTimeout(() => this.stop("idle"), IDLE_EXIT_MS).unref();
  }

  /** Humans' connections stay open until the process ends, which is how `ptygate stop` knows that it has. */
  async #shutDown(): Promise<void> {
    this.#watcher?.close();
    this.console.close();
    this.network.close();
    for (const server of this.#servers) server.close();
    await this.gateway.close();
    this.#audit.tryAppend({ type: "daemon", state: "stopped", version: VERSION, pid: process.pid });
    this.#audit.close();
    await this.#forwarder?.stop();
    // At exit they close in any order, and a call made just after `stop` has returned could still be sent here.
    for (const [socket, name] of this.#connections) if (name === "agent") socket.destroy();
  }
}

/** Resolves to nothing when another daemon already listens. The caller ends the process after `stopped`. */
export const startDaemon = (locations: Locations, options: DaemonOptions): Promise<Daemon | undefined> =>
  asOnlyDaemon(locations, async () => {
    const byItself = options.exitsWhenIdle
      ? " It also makes way by itself once it has no terminal, request or watcher."
      : "";
    snapshotInstallation(restartAdvice(locations) + byItself);
    keepSupervisorOpen();
    const machine = await (locations.isService ? probeMachineForService() : probeMachine(locations.run));
    return new Daemon(locations, options, machine).start();
  });
