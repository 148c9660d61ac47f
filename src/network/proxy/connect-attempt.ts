import type { Socket } from "node:net";
import { constants } from "node:os";
import { systemCodeOf } from "../../common/errors.js";
import type { Destination } from "../../policy/request.js";
import type { CorporateProxy } from "../corporate-proxy/corporate-proxy.js";
import type { ProxyServer } from "../corporate-proxy/proxy-server.js";
import type { Target } from "../corporate-proxy/stand-in-targets.js";
import type { ConnectionQuery, ConnectionVerdict } from "../protocol.js";
import type { TokenCalls } from "../tokens/offer-tunnel.js";
import { reset } from "./connection-ends.js";
import { type Connection, connectError, dial } from "./dial.js";
import { FLAG, KIND, type LinkMessage, type SupervisorLink } from "./supervisor-link.js";
import { type HttpRoute, openTunnel } from "./tunnel.js";

/** What an attempt needs from its sandbox. */
export interface AttemptContext extends Pick<Connection, "explain"> {
  readonly link: SupervisorLink;
  corporateProxy?: CorporateProxy;
  targetOf(pid: number, destination: Destination): Target;
  judge(attempt: number, query: ConnectionQuery): Promise<ConnectionVerdict>;
  cancel(attempt: number): void;
  cutOff(query: ConnectionQuery, why: string): Promise<void>;
  /** Undefined if no token may go there. */
  tokensFor(query: ConnectionQuery): TokenCalls | undefined;
  track(socket: Socket): void;
  onSettled(attempt: number): void;
}

/**
 * How long a non-blocking `connect` waits for the dial, and so blocks its program's event loop. After that, it succeeds
 * if the host has just been reached, and otherwise stays in progress.
 */
const WAIT_MS = { reached: 3, unknown: 300 };
const REACHED_MS = 30_000;

/** The destinations that were dialled with success lately. */
const reached = new Map<string, NodeJS.Timeout>();

function noteOutcome(key: string, isReached: boolean): void {
  const timer = reached.get(key);
  if (isReached) reached.set(key, timer?.refresh() ?? setTimeout(() => reached.delete(key), REACHED_MS));
  else if (reached.delete(key)) clearTimeout(timer);
}

/** A program's `connect`, from the supervisor's report until both ends are joined or it has failed. */
export class ConnectAttempt implements Connection {
  readonly address: string;
  readonly explain: Connection["explain"];
  aliases: Connection["aliases"];
  #inside: Socket | undefined;
  #outside: Socket | undefined;
  /** Set if the program connects to the corporate proxy itself. */
  #proxyServer: ProxyServer | undefined;
  readonly #dialling: Socket[] = [];
  #route: HttpRoute | undefined;
  #isAnswered = false;
  #hasFailed = false;

  constructor(
    private readonly message: LinkMessage,
    public query: ConnectionQuery,
    private readonly context: AttemptContext,
  ) {
    this.address = message.address;
    this.explain = context.explain;
  }

  readonly judge: Connection["judge"] = (query) => this.context.judge(this.message.id, query);

  readonly cutOff: Connection["cutOff"] = (why) => this.context.cutOff(this.query, why);

  readonly own: Connection["own"] = (socket) => {
    this.context.track(socket);
    if (this.#hasFailed) socket.destroy();
    else if (!this.#outside) this.#dialling.push(socket);
  };

  /** `openInbound` reaches a server in another sandbox without going through the host. */
  async start(openInbound?: () => Promise<Socket>): Promise<void> {
    const { query } = this;
    const key = `${query.host} ${query.port}`;
    let timer: NodeJS.Timeout | undefined;
    try {
      const { corporateProxy } = this.context;
      this.#proxyServer = corporateProxy && !openInbound ? await corporateProxy.serverAt(query) : undefined;
      if (this.#proxyServer) return this.#answer(0);
      const verdict = await this.judge(query);
      if (!verdict.isAllowed) throw connectError(query.isClosedPort ? "ECONNREFUSED" : "EACCES");
      if (this.#hasFailed) return;
      this.aliases = verdict.names;
      this.query = { ...query, host: verdict.names?.[0] ?? query.host };
      const isReached = reached.has(key) && query.host !== "localhost";
      const onSlow = (): void => (isReached ? this.#answer(0) : this.context.link.send(KIND.SLOW, this.message.id));
      if (!(this.message.flags & FLAG.IS_BLOCKING))
        timer = setTimeout(onSlow, WAIT_MS[isReached ? "reached" : "unknown"]);
      const dialHost = (): Promise<Socket> => corporateProxy?.dial(this, verdict) ?? dial(this, verdict);
      const outside = await (openInbound ?? dialHost)();
      if (openInbound) this.own(outside);
      this.#outside = outside;
      const tokens = verdict.mayNeedToken ? this.context.tokensFor(query) : undefined;
      this.#route = { tokens, checksHost: verdict.checksHost, redial: dialHost };
      this.#answer(0);
      noteOutcome(key, true);
      this.#join();
    } catch (error) {
      noteOutcome(key, false);
      this.#answer(Reflect.get(constants.errno, systemCodeOf(error) ?? "") ?? constants.errno.ENETUNREACH);
      this.#fail();
    } finally {
      clearTimeout(timer);
    }
  }

  onAccepted(inside: Socket): void {
    this.#inside = inside;
    if (this.#proxyServer) this.#standIn(this.#proxyServer, inside);
    else this.#join();
  }

  /** The program has stopped waiting. */
  abandon(): void {
    this.context.cancel(this.message.id);
    this.#fail();
  }

  #answer(errno: number): void {
    if (!this.#isAnswered) this.context.link.send(KIND.ANSWER, this.message.id, errno);
    this.#isAnswered = true;
  }

  #standIn(server: ProxyServer, inside: Socket): void {
    const { context, judge, explain, message, query } = this;
    context.onSettled(message.id);
    context.corporateProxy?.standIn(server, inside, {
      judge,
      explain,
      cutOff: context.cutOff,
      track: context.track,
      tokensFor: context.tokensFor,
      cancel: () => context.cancel(message.id),
      targetOf: (destination) => context.targetOf(query.pid, destination),
    });
  }

  #join(): void {
    if (!this.#inside || !this.#outside || !this.#route || this.#hasFailed) return;
    this.context.onSettled(this.message.id);
    openTunnel(this.#inside, this.#outside, this, this.#route);
  }

  #fail(): void {
    this.#hasFailed = true;
    this.context.onSettled(this.message.id);
    for (const socket of this.#dialling) socket.destroy();
    if (this.#inside) reset(this.#inside);
  }
}
