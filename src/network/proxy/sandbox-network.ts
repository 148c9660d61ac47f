import { createSocket, type Socket as DatagramSocket } from "node:dgram";
import { Socket } from "node:net";
import { constants } from "node:os";
import type { BirpcReturn } from "birpc";
import { waitAtMost } from "../../common/timers.js";
import type { Destination } from "../../policy/request.js";
import type { Target } from "../corporate-proxy/stand-in-targets.js";
import type { ConnectionQuery, DaemonCalls, ProxyCalls, SandboxSettings } from "../protocol.js";
import { RESOLVER_ADDRESS, StubAddresses } from "../stub-addresses.js";
import type { TokenCalls } from "../tokens/offer-tunnel.js";
import { TokenLeases } from "../tokens/token-leases.js";
import { type AttemptContext, ConnectAttempt } from "./connect-attempt.js";
import { reset } from "./connection-ends.js";
import { connectError } from "./dial.js";
import type { PublishedServers, ServerOwner } from "./published-servers.js";
import { answerQuery } from "./stub-dns.js";
import { type Endpoint, FLAG, KIND, type LinkMessage, SupervisorLink } from "./supervisor-link.js";

/** Two for each connection. One sandbox must not use up the descriptors that all of them share. */
const MAX_SOCKETS = 8192;
/** A program can give up connections faster than they are judged, and all sandboxes share the channel to the daemon. */
const MAX_DAEMON_CALLS = 1024;
/** What a program wrote just before its sandbox ended is still delivered. */
const DRAIN_MS = 5000;
/** A supervisor answers in microseconds, unless its user has stopped it. */
const SWEEP_TIMEOUT_MS = 1000;

const isLoopback = (address: string): boolean => address === "::1" || address.startsWith("127.");

/** One sandbox's DNS, connections and servers. */
export class SandboxNetwork implements ServerOwner {
  readonly group: string;
  readonly #link = new SupervisorLink(
    (message) => this.#onMessage(message),
    () => this.close(),
  );
  readonly #names = new StubAddresses();
  readonly #attempts = new Map<number, ConnectAttempt>();
  /** By id, the requests to the supervisor that await its reply. */
  readonly #requests = new Map<number, (reply?: LinkMessage) => void>();
  readonly #sockets = new Set<Socket>();
  readonly #context: AttemptContext;
  readonly #leases = new TokenLeases();
  /** The attempts that the daemon is judging. */
  readonly #judging = new Set<number>();
  #daemonCalls = 0;
  #resolver: DatagramSocket | undefined;
  #lastRequest = 0;
  #isClosed = false;

  constructor(
    private readonly id: number,
    private readonly settings: SandboxSettings,
    private readonly daemon: BirpcReturn<DaemonCalls, ProxyCalls>,
    private readonly servers: PublishedServers,
  ) {
    this.group = settings.group;
    this.#context = {
      link: this.#link,
      judge: (attempt, query) =>
        this.#withinLimit(() => {
          this.#judging.add(attempt);
          return daemon.judge(id, attempt, query).finally(() => this.#judging.delete(attempt));
        }),
      cancel: (attempt) => void (this.#judging.delete(attempt) && daemon.cancel(id, attempt)),
      cutOff: (query, why) => daemon.cutOff(id, query, why).catch(() => undefined),
      explain: (sentence) => this.#withinLimit(() => daemon.explain(id, sentence)).catch(() => undefined),
      targetOf: (pid, destination) => this.#targetOf(pid, destination),
      tokensFor: (query) => this.#tokensFor(query),
      track: (socket) => this.#track(socket),
      onSettled: (attempt) => this.#attempts.delete(attempt),
    };
  }

  async listen(): Promise<void> {
    const { corporateProxy } = this.settings;
    if (corporateProxy) {
      const { CorporateProxy } = await import("../corporate-proxy/corporate-proxy.js");
      if (this.#isClosed) return;
      this.#context.corporateProxy = new CorporateProxy(corporateProxy);
    }
    return this.#link.listen(this.settings.folder);
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#link.close();
    this.#resolver?.close();
    this.servers.withdraw(this);
    for (const attempt of this.#attempts.values()) attempt.abandon();
    for (const reply of this.#requests.values()) reply();
    setTimeout(() => this.#sockets.forEach(reset), DRAIN_MS);
  }

  async openInbound(to: Endpoint): Promise<Socket> {
    const reply = this.#sockets.size < MAX_SOCKETS ? await this.#request(KIND.OPEN_INBOUND, to) : undefined;
    if (!reply || reply.descriptor < 0) throw connectError("ECONNREFUSED");
    return this.#socketOf(reply.descriptor);
  }

  async sweep(): Promise<void> {
    await waitAtMost(SWEEP_TIMEOUT_MS, this.#request(KIND.SWEEP));
  }

  async #withinLimit<T>(call: () => Promise<T>): Promise<T> {
    if (this.#daemonCalls >= MAX_DAEMON_CALLS) throw connectError("EAGAIN");
    this.#daemonCalls++;
    return call().finally(() => this.#daemonCalls--);
  }

  #request(kind: number, to?: Endpoint): Promise<LinkMessage | undefined> {
    if (this.#isClosed) return Promise.resolve(undefined);
    const id = ++this.#lastRequest >>> 0;
    this.#link.send(kind, id, 0, to);
    return new Promise((resolve) => this.#requests.set(id, resolve));
  }

  #tokensFor(query: ConnectionQuery): TokenCalls | undefined {
    // An agent's server can take the port of a local registry that is not running.
    const isAgents = (): boolean =>
      query.isOwnServer || (query.host === "localhost" && this.servers.hasPort(query.port));
    if (isAgents()) return undefined;
    const { daemon, id } = this;
    return {
      leases: this.#leases,
      interceptionFor: (destination) => daemon.interception(id, { ...query, ...destination }),
      requestToken: async (request, signal) => {
        // A connection that the registry has closed is dialled again.
        if (isAgents()) return { refusal: "A server in a sandbox has taken its port." };
        const attempt = -++this.#lastRequest;
        signal.addEventListener("abort", () => void daemon.cancel(id, attempt));
        return daemon.token(id, attempt, query.pid, request);
      },
    };
  }

  #track(socket: Socket): void {
    this.#sockets.add(socket);
    socket.on("error", () => undefined).once("close", () => this.#sockets.delete(socket));
  }

  #socketOf(descriptor: number): Socket {
    const socket = new Socket({ fd: descriptor, allowHalfOpen: true }).setNoDelay();
    this.#track(socket);
    return socket;
  }

  #onMessage(message: LinkMessage): void {
    const { kind, id, descriptor } = message;
    const attempt = this.#attempts.get(id);
    if (kind === KIND.CONNECT) void this.#onConnect(message);
    else if (kind === KIND.LISTEN) void this.#onListen(message);
    // Without the descriptor, Node would bind a port on the host. The supervisor links again at the next query.
    else if (kind === KIND.RESOLVER && descriptor < 0) this.close();
    else if (kind === KIND.RESOLVER) this.#serveDns(descriptor);
    else if (kind === KIND.INBOUND || kind === KIND.SWEPT) {
      this.#requests.get(id)?.(message);
      this.#requests.delete(id);
    } else if (descriptor >= 0 && attempt) attempt.onAccepted(this.#socketOf(descriptor));
    else if (descriptor >= 0) reset(this.#socketOf(descriptor));
    else if (attempt) attempt.abandon();
    else this.servers.withdraw(this, id);
  }

  #serveDns(descriptor: number): void {
    const resolver = createSocket("udp4", (query, { address, port }) => {
      const response = answerQuery(query, (name) => this.#names.addressOf(name));
      if (response && port > 0) resolver.send(response, port, address);
    });
    this.#resolver = resolver.on("error", () => undefined).bind({ fd: descriptor });
  }

  async #onConnect(message: LinkMessage): Promise<void> {
    const { id, address, port, flags, value: pid } = message;
    const isFull = this.#sockets.size >= MAX_SOCKETS;
    if (isFull)
      await this.#context.explain(`A sandbox may have ${MAX_SOCKETS / 2} connections open, and this one has.`);
    // The stub's answers always fit in a datagram, so it serves no TCP.
    if (isFull || port === 0 || (address === RESOLVER_ADDRESS && port === 53)) {
      return this.#link.send(KIND.ANSWER, id, constants.errno[isFull ? "EMFILE" : "ECONNREFUSED"]);
    }
    const isLocal = isLoopback(address);
    const route = isLocal ? this.servers.routeTo(this, message) : undefined;
    const query: ConnectionQuery = {
      pid,
      host: isLocal ? "localhost" : (this.#names.nameOf(address) ?? address),
      port,
      isOwnServer: route && true,
      isClosedPort: (isLocal && !route && !(flags & FLAG.HAS_LISTENER)) || undefined,
    };
    const attempt = new ConnectAttempt(message, query, this.#context);
    this.#attempts.set(id, attempt);
    await attempt.start(route);
  }

  /** For a host that a program asks the corporate proxy for. It may have resolved the name itself. */
  #targetOf(pid: number, { host, port }: Destination): Target {
    const address = host === "localhost" ? "127.0.0.1" : host;
    const openInbound = this.servers.routeTo(this, { address, port });
    const query = { pid, host: this.#names.nameOf(host) ?? host, port, isOwnServer: openInbound && (true as const) };
    return { query, address, openInbound };
  }

  async #onListen({ id, address, port, flags, value: pid }: LinkMessage): Promise<void> {
    const listener = { id, address, port, isV6Only: !!(flags & FLAG.IS_V6_ONLY) };
    // Before any wait, since the next message may withdraw it.
    this.servers.add(this, listener);
    if (this.settings.isGated && (await this.#context.corporateProxy?.isReserved(port))) {
      this.servers.withdraw(this, id);
      await this.#context.explain(`Port ${port} is that of the user's proxy. Use another port.`);
      return this.#link.send(KIND.ANSWER, id, constants.errno.EADDRINUSE);
    }
    const mayPublish =
      this.settings.hasNamespace && (await this.daemon.mayPublish(this.id, pid, port).catch(() => false));
    const isTaken = mayPublish && !(await this.servers.publish(this, listener));
    const fails = isTaken && !!(flags & FLAG.IS_CHOSEN_PORT);
    if (fails) this.servers.withdraw(this, id);
    if (isTaken) {
      const effect = fails ? "Use another port" : "The server there can be reached only from the agent's terminals";
      await this.#context.explain(
        `Port ${port} is taken on this machine, by a program of the user's or in another terminal. ${effect}.`,
      );
    }
    this.#link.send(KIND.ANSWER, id, fails ? constants.errno.EADDRINUSE : 0);
  }
}
