import { EventEmitter, once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { GateError, messageOf, systemCodeOf } from "../common/errors.js";
import { assertMay, type Person } from "../identity/roles.js";
import { CODE_LIFETIME_MS, type ConsoleAddress, SignInStore } from "./auth/sign-in-store.js";
import type { ConsoleContext } from "./context.js";
import type { ConsoleRouter } from "./router.js";

/** Any local user can connect. The oldest are evicted, so idle connections exhaust no descriptors and block no page. */
const MAX_UNAUTHENTICATED = 256;
const REQUEST_TIMEOUT_MS = 10_000;

type LinkTarget = { readonly request: string } | { readonly terminal: string };

export interface ConsoleStatus {
  readonly url?: string;
  /** Why there is no console, and what to do. */
  readonly fault?: string;
}

/** Never `localhost`: a browser may resolve it to either of two addresses, and another program can own the other. */
function parseListenAddress(listen = "127.0.0.1:0"): ConsoleAddress {
  const colon = listen.lastIndexOf(":");
  return { host: listen.startsWith("[") ? "::1" : "127.0.0.1", port: Number(listen.slice(colon + 1)) };
}

const originAt = ({ host, port }: ConsoleAddress): string =>
  new URL(`http://${host.includes(":") ? `[${host}]` : host}:${port}`).origin;

/** Binds the console's port when the daemon starts. The rest of the console is loaded on the first request. */
export class WebConsole extends EventEmitter<{ use: [] }> {
  readonly #signIns: SignInStore;
  /** Connections that have not signed in, oldest first. */
  readonly #unauthenticated = new Set<Duplex>();
  #server: Server | undefined;
  #listenSetting: string | undefined;
  #address: ConsoleAddress | undefined;
  #error: string | undefined;
  #router: ConsoleRouter | undefined;
  #listening: Promise<unknown> = Promise.resolve();

  constructor(private readonly context: ConsoleContext) {
    super();
    this.#signIns = new SignInStore(join(context.locations.state, "console.json"), (error) =>
      context.logger.warn({ err: error }, "the console's sign-ins cannot be kept across a restart"),
    );
  }

  /** A signed-in page is open, or a sign-in link is still unused. The `use` event fires when this may have changed. */
  get isInUse(): boolean {
    return this.#signIns.hasUnusedCode || (this.#router?.pageCount ?? 0) > 0;
  }

  /** Never rejects: the gate works without a console. */
  start(): Promise<void> {
    return this.#listen(false);
  }

  status(): ConsoleStatus {
    return { url: this.#origins()[0], fault: this.#error };
  }

  /** The link contains no credential. Undefined while the console is not listening. */
  linkTo(target: LinkTarget): string | undefined {
    const [origin] = this.#origins();
    const [kind, id] = "request" in target ? ["requests", target.request] : ["terminals", target.terminal];
    return origin && `${origin}/${kind}/${encodeURIComponent(id)}`;
  }

  /** A link that signs a browser in as `person`. `reset` signs all browsers out and changes an unconfigured port. */
  async signInUrl(person: Person, reset = false): Promise<string> {
    if (reset) assertMay(person, "administer");
    if (reset || !this.#address || this.#listenSetting !== this.context.settings().console.listen) {
      this.#listening = this.#listening.then(() => this.#listen(reset));
    }
    await this.#listening;
    const [origin] = this.#origins();
    if (!origin) throw new GateError("unavailable", { what: this.#error ?? "The daemon is stopping.", next: "" });
    const code = this.#signIns.newCode(person.subject);
    this.emit("use");
    setTimeout(() => this.emit("use"), CODE_LIFETIME_MS + 1000).unref();
    // A URL that no browser has seen cannot be in a cache poisoned by an earlier owner of the port.
    return `${origin}/?at=${Date.now().toString(36)}#code=${code}`;
  }

  close(signsOut = false): void {
    this.#address = undefined;
    if (signsOut) this.#signIns.endAll();
    this.#router?.disconnectPages(signsOut);
    this.#server?.close().closeAllConnections();
  }

  /** The origin to use in links comes first. */
  #origins(): string[] {
    if (!this.#address) return [];
    const { url } = this.context.settings().console;
    return [...(url ? [new URL(url).origin] : []), originAt(this.#address)];
  }

  async #listen(isReset: boolean): Promise<void> {
    // No token may stay valid while another program can take the port.
    this.close(this.#server !== undefined || isReset);
    this.#listenSetting = this.context.settings().console.listen;
    const wanted = parseListenAddress(this.#listenSetting);
    const lastPort = wanted.port === 0 && !isReset ? this.#signIns.address?.port : undefined;
    try {
      const server = await this.#bind({ ...wanted, port: lastPort ?? wanted.port }).catch((error) =>
        lastPort ? this.#bind(wanted) : Promise.reject(error),
      );
      this.#server = server;
      this.#address = { host: wanted.host, port: (server.address() as AddressInfo).port };
      this.#error = undefined;
      this.#signIns.moveTo(this.#address);
    } catch (error) {
      this.#server = undefined;
      this.#signIns.endAll();
      const why = systemCodeOf(error) === "EADDRINUSE" ? "another program has that port" : messageOf(error);
      this.#error =
        `The web console cannot listen at ${originAt(wanted)}: ${why}. ` +
        "Do not open that address. Free the port or change console.listen, then run `ptygate console`.";
      this.context.logger.warn({ fault: this.#error }, "there is no console");
    }
  }

  async #bind({ host, port }: ConsoleAddress): Promise<Server> {
    const server = createServer({ requestTimeout: REQUEST_TIMEOUT_MS, connectionsCheckingInterval: 5000 });
    server.on("connection", (socket) => {
      const [oldest] = this.#unauthenticated.add(socket.once("close", () => this.#unauthenticated.delete(socket)));
      if (oldest && this.#unauthenticated.size > MAX_UNAUTHENTICATED) this.#unauthenticated.delete(oldest.destroy());
    });
    server.on("request", (request, response) =>
      this.#withRouter(request.socket, (router) => router.serve(request, response)),
    );
    server.on("upgrade", (request, socket, head) => {
      socket.on("error", () => undefined);
      this.#withRouter(socket, (router) =>
        router.upgrade(request, socket, head, () => this.#unauthenticated.delete(socket)),
      );
    });
    await once(server.listen({ host, port }), "listening");
    return server.on("error", (error) =>
      this.context.logger.error({ err: error }, "a connection to the console failed"),
    );
  }

  #withRouter(socket: Duplex, serve: (router: ConsoleRouter) => void): void {
    import("./router.js")
      .then(({ ConsoleRouter }) => {
        const [origins, onUse] = [() => this.#origins(), () => this.emit("use")];
        this.#router ??= new ConsoleRouter(this.context, this.#signIns, origins, onUse);
        serve(this.#router);
      })
      .catch((error) => {
        this.context.logger.error({ err: error }, "the console failed");
        socket.destroy();
      });
  }
}
