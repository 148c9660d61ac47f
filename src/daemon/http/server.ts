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

/** The oldest give way, so holding connections neither uses up descriptors nor keeps anyone out. */
const MAX_UNAUTHENTICATED = 512;
const MAX_IDLE = 2048;
const MAX_PIPELINED = 32;

/** Letting go of a port drops its idle connections and restarts the check of their timeouts. */
const RELEASE_INTERVAL_MS = 60_000;

const keyOf = ({ remoteAddress, remotePort }: Socket): string => `${remoteAddress} ${remotePort}`;

function addToPool(pool: Set<Socket>, most: number, socket: Socket): void {
  const [oldest] = pool.add(socket);
  if (oldest && pool.size > most) pool.delete(oldest.destroy());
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
  /** By address, since with TLS a request has another socket than its connection had. */
  readonly #connections = new Map<string, Socket>();
  /** Those that have shown no token, and those that have but have no request open. */
  readonly #strangers = new Set<Socket>();
  readonly #resting = new Set<Socket>();
  readonly #pipelined = new WeakMap<Socket, number>();
  #yielded: { readonly to: string; readonly at: number } | undefined;

  constructor(
    public config: ListenConfig,
    site: HttpRouter,
    private readonly logger: Logger,
  ) {
    const { tls } = config;
    this.#server = tls ? usingTls(() => createSecureServer({ ...OPTIONS, ...tls })) : createServer(OPTIONS);
    this.#server.on("connection", (socket: Socket) => this.#greet(socket));
    this.#server.on("request", async (request, response) => {
      if (!response.socket) await this.#turnOf(request, response);
      const socket = this.#connections.get(keyOf(request.socket));
      const onSignedIn = (): void => {
        if (!socket) return;
        this.#unpool(socket);
        response.once("close", () => socket.destroyed || addToPool(this.#resting, MAX_IDLE, socket));
      };
      void site.serve({ request, response, config: this.config, onAuthenticated: onSignedIn });
    });
  }

  /** `former` lets go of the port if it may be what holds it, and takes it again if that does not help. */
  async listen(former?: HttpServer): Promise<void> {
    const { hostname, port, tls } = this.config;
    try {
      await this.#bind().catch(async (error) => {
        if (systemCodeOf(error) !== "EADDRINUSE" || !former || !former.#yieldTo(this.config)) throw error;
        await this.#bind().catch(async (again) => {
          await former.#bind();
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

  /** A new certificate serves from the next connection on. */
  renewCertificate(plan: ListenConfig): void {
    const [server, { tls }] = [this.#server, plan];
    if (!tls || !(server instanceof SecureServer) || isDeepStrictEqual(tls, this.config.tls)) return;
    usingTls(() => server.setSecureContext(tls));
    this.config = plan;
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#connections.values()) socket.destroy();
  }

  /** `localhost` may stand for ::1 alone, where a client that tries 127.0.0.1 would give its token to another program. */
  get #host(): string {
    return this.config.hostname === "localhost" ? "127.0.0.1" : this.config.hostname;
  }

  #yieldTo({ hostname, port }: ListenConfig): boolean {
    const wasInVain = this.#yielded?.to === hostname && performance.now() - this.#yielded.at < RELEASE_INTERVAL_MS;
    if (port !== this.config.port || wasInVain) return false;
    this.#yielded = { to: hostname, at: performance.now() };
    this.#server.close();
    return true;
  }

  async #bind(): Promise<void> {
    await once(this.#server.listen({ host: this.#host.replace(/^\[|\]$/g, ""), port: this.config.port }), "listening");
  }

  #greet(socket: Socket): void {
    const key = keyOf(socket);
    this.#connections.set(key, socket);
    socket.once("close", () => {
      if (this.#connections.get(key) === socket) this.#connections.delete(key);
      this.#unpool(socket);
    });
    addToPool(this.#strangers, MAX_UNAUTHENTICATED, socket);
  }

  /** A pipelined response is not told when its connection ends, so its request waits until those before it are answered. */
  async #turnOf({ socket }: IncomingMessage, response: ServerResponse): Promise<void> {
    const waiting = (): number => this.#pipelined.get(socket) ?? 0;
    if (waiting() >= MAX_PIPELINED) socket.destroy();
    this.#pipelined.set(socket, waiting() + 1);
    await new Promise((resolve) => response.once("socket", resolve));
    this.#pipelined.set(socket, waiting() - 1);
  }

  #unpool(socket: Socket): void {
    this.#strangers.delete(socket);
    this.#resting.delete(socket);
  }
}
