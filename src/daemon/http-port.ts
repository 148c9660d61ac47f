import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { createServer as createSecureServer, Server as SecureServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { messageOf, systemCodeOf } from "../common/errors.js";
import { type HttpPlan, unfitSetting } from "./http-plan.js";
import type { HttpSite } from "./http-site.js";

const OPTIONS = {
  headersTimeout: 10_000,
  requestTimeout: 30_000,
  handshakeTimeout: 10_000,
  connectionsCheckingInterval: 2000,
  // Longer than load balancers keep an idle connection by default, so that they never send on one that is closing.
  keepAliveTimeout: 65_000,
};

/** The oldest give way, so holding connections neither uses up descriptors nor keeps anyone out. */
const MAX_STRANGERS = 512;
const MAX_RESTING = 2048;

const keyOf = ({ remoteAddress, remotePort }: Socket): string => `${remoteAddress} ${remotePort}`;

function join(pool: Set<Socket>, most: number, socket: Socket): void {
  const [oldest] = pool.add(socket);
  if (oldest && pool.size > most) pool.delete(oldest.destroy());
}

function usingTls<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw unfitSetting(
      `The TLS files cannot be used: ${messageOf(error)}.`,
      "Give http.tls_cert a PEM certificate, and http.tls_key its key, with no passphrase.",
    );
  }
}

/** One listening socket, and the connections to it. */
export class HttpPort {
  origin = "";
  readonly #server: Server | SecureServer;
  /** By address, since with TLS a request has another socket than its connection had. */
  readonly #connections = new Map<string, Socket>();
  /** Those that have shown no token, and those that have but have no request open. */
  readonly #strangers = new Set<Socket>();
  readonly #resting = new Set<Socket>();

  constructor(
    public plan: HttpPlan,
    site: HttpSite,
    private readonly logger: Logger,
  ) {
    const { tls } = plan;
    this.#server = tls ? usingTls(() => createSecureServer({ ...OPTIONS, ...tls })) : createServer(OPTIONS);
    this.#server.on("connection", (socket: Socket) => this.#greet(socket));
    this.#server.on("request", (request, response) => {
      const socket = this.#connections.get(keyOf(request.socket));
      const onSignedIn = (): void => {
        if (!socket) return;
        this.#unpool(socket);
        response.once("close", () => socket.destroyed || join(this.#resting, MAX_RESTING, socket));
      };
      void site.serve({ request, response, plan: this.plan, onSignedIn });
    });
  }

  async listen(): Promise<void> {
    const { hostname, port, tls } = this.plan;
    // `localhost` may stand for ::1 alone, where a client that tries 127.0.0.1 would give its token to another program.
    const host = hostname === "localhost" ? "127.0.0.1" : hostname;
    try {
      await once(this.#server.listen({ host: host.replace(/^\[|\]$/g, ""), port }), "listening");
    } catch (error) {
      const why = systemCodeOf(error) === "EADDRINUSE" ? "another program has that port" : messageOf(error);
      throw unfitSetting(`It cannot listen at ${hostname}:${port}: ${why}.`, "Free the port, or change http.listen.");
    }
    this.#server.on("error", (error) => this.logger.error({ err: error }, "a connection over HTTP failed"));
    this.origin = `http${tls ? "s" : ""}://${host}:${(this.#server.address() as AddressInfo).port}`;
  }

  isAt({ hostname, port, tls }: HttpPlan): boolean {
    return hostname === this.plan.hostname && port === this.plan.port && !tls === !this.plan.tls;
  }

  /** A new certificate serves from the next connection on. */
  renew(plan: HttpPlan): void {
    const [server, { tls }] = [this.#server, plan];
    if (!tls || !(server instanceof SecureServer) || isDeepStrictEqual(tls, this.plan.tls)) return;
    usingTls(() => server.setSecureContext(tls));
    this.plan = plan;
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#connections.values()) socket.destroy();
  }

  #greet(socket: Socket): void {
    const key = keyOf(socket);
    this.#connections.set(key, socket);
    socket.once("close", () => {
      if (this.#connections.get(key) === socket) this.#connections.delete(key);
      this.#unpool(socket);
    });
    join(this.#strangers, MAX_STRANGERS, socket);
  }

  #unpool(socket: Socket): void {
    this.#strangers.delete(socket);
    this.#resting.delete(socket);
  }
}
