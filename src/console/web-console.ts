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

/** Anyone on this machine can connect. The oldest give way, so holding connections neither uses up descriptors nor keeps a page out. */
const MAX_UNAUTHENTICATED = 256;
const REQUEST_TIMEOUT_MS = 10_000;

export type LinkTarget = { readonly request: string } | { readonly terminal: string };

export interface ConsoleStatus {
  readonly url?: string;
  /** Why there is no console, and what to do. */
  readonly fault?: string;
}

/** `localhost` would lead a browser to either of two addresses, and another program can hold the second. */
function parseListenAddress(listen = "127.0.0.1:0"): ConsoleAddress {
  const colon = listen.lastIndexOf(":");
  return { host: listen.startsWith("[") ? "::1" : "127.0.0.1", port: Number(listen.slice(colon + 1)) };
}

const originAt = ({ host, port }: ConsoleAddress): string =>
  new URL(`http://${host.includes(":") ? `[${host}]` : host}:${port}`).origin;

/** Holds the console's port from the daemon's start. All else is loaded when the first visitor comes. */
export class WebConsole extends EventEmitter<{ use: [] }> {
  readonly #signIns: SignInStore;
  /** Connections that have not signed in, oldest first. */
  readonly #strangers = new Set<Duplex>();
  #server: Server | undefined;
  #setting: string | undefined;
  #address: ConsoleAddress | undefined;
  #fault: string | undefined;
  #site: ConsoleRouter | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(private readonly context: ConsoleContext) {
    super();
    this.#signIns = new SignInStore(join(context.locations.state, "console.json"), (error) =>
      context.logger.warn({ err: error }, "the console's sign-ins cannot be kept across a restart"),
    );
  }

  /** A signed-in page is open, or one is expected. `use` tells of a change. */
  get isInUse(): boolean {
    return this.#signIns.hasUnusedCode || (this.#site?.pageCount ?? 0) > 0;
  }

  /** Never rejects: the gate works without a console. */
  start(): Promise<void> {
    return this.#listen(false);
  }

  status(): ConsoleStatus {
    return { url: this.#origins()[0], fault: this.#fault };
  }

  /** It carries no authority. Nothing while the console has no port. */
  linkTo(target: LinkTarget): string | undefined {
    const [origin] = this.#origins();
    const [kind, id] = "request" in target ? ["requests", target.request] : ["terminals", target.terminal];
    return origin && `${origin}/${kind}/${encodeURIComponent(id)}`;
  }

  /** It signs a browser in as `person`. With `reset`, every browser is signed out, and a port that was not configured is left. */
  async signInUrl(person: Person, reset = false): Promise<string> {
    if (reset) assertMay(person, "administer");
    if (reset || !this.#address || this.#setting !== this.context.settings().console.listen) {
      this.#turn = this.#turn.then(() => this.#listen(reset));
    }
    await this.#turn;
    const [origin] = this.#origins();
    if (!origin) throw new GateError("unavailable", { what: this.#fault ?? "The daemon is stopping.", next: "" });
    const code = this.#signIns.newCode(person.subject);
    this.emit("use");
    setTimeout(() => this.emit("use"), CODE_LIFETIME_MS + 1000).unref();
    // An address that no browser has seen is in no cache that an earlier holder of the port could have filled.
    return `${origin}/?at=${Date.now().toString(36)}#code=${code}`;
  }

  close(signsOut = false): void {
    this.#address = undefined;
    if (signsOut) this.#signIns.endAll();
    this.#site?.disconnectPages(signsOut);
    this.#server?.close().closeAllConnections();
  }

  /** The one for links comes first. */
  #origins(): string[] {
    if (!this.#address) return [];
    const { url } = this.context.settings().console;
    return [...(url ? [new URL(url).origin] : []), originAt(this.#address)];
  }

  async #listen(isReset: boolean): Promise<void> {
    // No token may be good while another program can hold the port.
    this.close(this.#server !== undefined || isReset);
    this.#setting = this.context.settings().console.listen;
    const wanted = parseListenAddress(this.#setting);
    const last = wanted.port === 0 && !isReset ? this.#signIns.address?.port : undefined;
    try {
      const server = await this.#bind({ ...wanted, port: last ?? wanted.port }).catch((error) =>
        last ? this.#bind(wanted) : Promise.reject(error),
      );
      this.#server = server;
      this.#address = { host: wanted.host, port: (server.address() as AddressInfo).port };
      this.#fault = undefined;
      this.#signIns.moveTo(this.#address);
    } catch (error) {
      this.#server = undefined;
      this.#signIns.endAll();
      const why = systemCodeOf(error) === "EADDRINUSE" ? "another program has that port" : messageOf(error);
      this.#fault =
        `The web console cannot listen at ${originAt(wanted)}: ${why}. ` +
        "Do not open that address. Free the port or change console.listen, then run `ptygate console`.";
      this.context.logger.warn({ fault: this.#fault }, "there is no console");
    }
  }

  async #bind({ host, port }: ConsoleAddress): Promise<Server> {
    const server = createServer({ requestTimeout: REQUEST_TIMEOUT_MS, connectionsCheckingInterval: 5000 });
    server.on("connection", (socket) => {
      const [oldest] = this.#strangers.add(socket.once("close", () => this.#strangers.delete(socket)));
      if (oldest && this.#strangers.size > MAX_UNAUTHENTICATED) this.#strangers.delete(oldest.destroy());
    });
    server.on("request", (request, response) => this.#visit(request.socket, (site) => site.serve(request, response)));
    server.on("upgrade", (request, socket, head) => {
      socket.on("error", () => undefined);
      this.#visit(socket, (site) => site.upgrade(request, socket, head, () => this.#strangers.delete(socket)));
    });
    await once(server.listen({ host, port }), "listening");
    return server.on("error", (error) =>
      this.context.logger.error({ err: error }, "a connection to the console failed"),
    );
  }

  #visit(socket: Duplex, serve: (site: ConsoleRouter) => void): void {
    import("./router.js")
      .then(({ ConsoleRouter }) => {
        const [origins, onUse] = [() => this.#origins(), () => this.emit("use")];
        this.#site ??= new ConsoleRouter(this.context, this.#signIns, origins, onUse);
        serve(this.#site);
      })
      .catch((error) => {
        this.context.logger.error({ err: error }, "the console failed");
        socket.destroy();
      });
  }
}
