import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { createServer as createSecureServer, Server as SecureServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { messageOf, systemCodeOf } from "../../common/errors.js";
import { badHttpSetting, type ListenConfig } from "./listen-config.js";
import type { HttpRouter } from "./router.js";

const OPTIONS = {
  headersTimeout: 10_000,
  requestTimeout: 30_000,
  handshakeTimeout: 10_000,
  connectionsCheckingInterval: 2000,
  // Longer than load balancers keep an idle connection by default, so that they never send on one that is closing.
  keepAliveTimeout: 65_000,
};

/** The oldest are evicted, so that idle connections neither exhaust descriptors nor keep anyone out. */
const MAX_UNAUTHENTICATED = 512;
const MAX_IDLE = 2048;
const MAX_PIPELINED = 32;

/** Releasing a port drops its idle connections and restarts their timeout check, so it is rate-limited. */
const RELEASE_INTERVAL_MS = 60_000;

const keyOf = ({ remoteAddress, remotePort }: Socket): string => `${remoteAddress} ${remotePort}`;

function addToPool(pool: Set<Socket>, limit: number, socket: Socket): void {
  const [oldest] = pool.add(socket);
  if (oldest && pool.size > limit) pool.delete(oldest.destroy());
}

function usingTls<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw badHttpSetting(
      `The TLS files cannot be used: ${messageOf(error)}.`,
      "Give http.tls_cert a PEM certificate, and http.tls_key its key, with no passphrase.",
    );
  }
}

/** One listening socket, and the connections to it. */
export class HttpServer {
  origin = "";
  readonly #server: Server | SecureServer;
  /** Keyed by peer address, since with TLS a request's socket is not the connection's raw socket. */
  readonly #connections = new Map<string, Socket>();
  /** Connections that have presented no token, and authenticated connections with no open request. */
  readonly #unauthenticated = new Set<Socket>();
  readonly #idle = new Set<Socket>();
  readonly #pipelined = new WeakMap<Socket, number>();
  #lastRelease: { readonly to: string; readonly at: number } | undefined;

  constructor(
    public config: ListenConfig,
    router: HttpRouter,
    private readonly logger: Logger,
  ) {
    const { tls } = config;
    this.#server = tls ? usingTls(() => createSecureServer({ ...OPTIONS, ...tls })) : createServer(OPTIONS);
    this.#server.on("connection", (socket: Socket) => this.#track(socket));
    this.#server.on("request", async (request, response) => {
      if (!response.socket) await this.#waitForTurn(request, response);
      const socket = this.#connections.get(keyOf(request.socket));
      const onAuthenticated = (): void => {
        if (!socket) return;
        this.#removeFromPools(socket);
        response.once("close", () => socket.destroyed || addToPool(this.#idle, MAX_IDLE, socket));
      };
      void router.serve({ request, response, config: this.config, onAuthenticated });
    });
  }

  /** On EADDRINUSE, `previous` releases the port in case it is the owner, and binds it again if that does not help. */
  async listen(previous?: HttpServer): Promise<void> {
    const { hostname, port, tls } = this.config;
    try {
      await this.#bind().catch(async (error) => {
        if (systemCodeOf(error) !== "EADDRINUSE" || !previous || !previous.#releaseFor(this.config)) throw error;
        await this.#bind().catch(async (again) => {
          await previous.#bind();
          throw again;
        });
      });
    } catch (error) {
      const why = systemCodeOf(error) === "EADDRINUSE" ? "another program has that port" : messageOf(error);
      throw badHttpSetting(`It cannot listen at ${hostname}:${port}: ${why}.`, "Free the port, or change http.listen.");
    }
    this.#server.on("error", (error) => this.logger.error({ err: error }, "a connection over HTTP failed"));
    this.origin = `http${tls ? "s" : ""}://${this.#host}:${(this.#server.address() as AddressInfo).port}`;
  }

  listensAt({ hostname, port, tls }: ListenConfig): boolean {
    return hostname === this.config.hostname && port === this.config.port && !tls === !this.config.tls;
  }

  /** A new certificate applies from the next connection on. */
  renewCertificate(config: ListenConfig): void {
    const [server, { tls }] = [this.#server, config];
    if (!tls || !(server instanceof SecureServer) || isDeepStrictEqual(tls, this.config.tls)) return;
    usingTls(() => server.setSecureContext(tls));
    this.config = config;
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#connections.values()) socket.destroy();
  }

  /** `localhost` may resolve to ::1 only, and a client that tries 127.0.0.1 would send its token to another program. */
  get #host(): string {
    return this.config.hostname === "localhost" ? "127.0.0.1" : this.config.hostname;
  }

  #releaseFor({ hostname, port }: ListenConfig): boolean {
    const failedRecently =
      this.#lastRelease?.to === hostname && performance.now() - this.#lastRelease.at < RELEASE_INTERVAL_MS;
    if (port !== this.config.port || failedRecently) return false;
    this.#lastRelease = { to: hostname, at: performance.now() };
    this.#server.close();
    return true;
  }

  async #bind(): Promise<void> {
    await once(this.#server.listen({ host: this.#host.replace(/^\[|\]$/g, ""), port: this.config.port }), "listening");
  }

  #track(socket: Socket): void {
    const key = keyOf(socket);
    this.#connections.set(key, socket);
    socket.once("close", () => {
      if (this.#connections.get(key) === socket) this.#connections.delete(key);
      this.#removeFromPools(socket);
    });
    addToPool(this.#unauthenticated, MAX_UNAUTHENTICATED, socket);
  }

  /** A queued pipelined response gets no `close` event, so its request waits until the earlier ones are answered. */
  async #waitForTurn({ socket }: IncomingMessage, response: ServerResponse): Promise<void> {
    const waiting = (): number => this.#pipelined.get(socket) ?? 0;
    if (waiting() >= MAX_PIPELINED) socket.destroy();
    this.#pipelined.set(socket, waiting() + 1);
    await new Promise((resolve) => response.once("socket", resolve));
    this.#pipelined.set(socket, waiting() - 1);
  }

  #removeFromPools(socket: Socket): void {
    this.#unauthenticated.delete(socket);
    this.#idle.delete(socket);
  }
}
