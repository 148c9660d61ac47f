import { randomBytes } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { WebSocketServer } from "ws";
import { type Asset, Assets } from "./assets.js";
import { PageAuthenticator } from "./auth/page-authenticator.js";
import { CLOSE_SIGNED_OUT, SOCKET_PATH } from "./auth/proof.js";
import type { SignInStore } from "./auth/sign-in-store.js";
import type { ConsoleContext } from "./context.js";

/** Large enough for a long command to explain. The page sends a paste in chunks. */
const MAX_MESSAGE_BYTES = 256 * 1024;

const CLOSE_GOING_AWAY = 1001;

const PAGES = /^\/(?:(?:requests|terminals|replay)\/[\w-]+|requests|terminals|history|policy)?$/;

const HEADERS = {
  "Cache-Control": "no-store",
  "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Resource-Policy": "same-origin",
  "Referrer-Policy": "no-referrer",
  "X-Content-Type-Options": "nosniff",
  "X-Frame-Options": "DENY",
};

const contentSecurityPolicy = (origins: readonly string[], nonce: string): string =>
  [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src 'nonce-${nonce}'`,
    "img-src data:",
    // A content security policy cannot name an IPv6 address.
    `connect-src ${origins.map((origin) => (origin.includes("[") ? "'self'" : origin.replace(/^http/, "ws"))).join(" ")}`,
    "worker-src 'none'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; ");

const text = (body: string): Asset => ({ type: "text/plain", body: `${body}\n` });

/** HTTP serves only the page's static files. All data travels on a mutually authenticated WebSocket. */
export class ConsoleRouter {
  readonly #assets = new Assets();
  // Browsers send no pings, and pongs to an unauthenticated client would pile up unread.
  readonly #sockets = new WebSocketServer({ noServer: true, autoPong: false, maxPayload: MAX_MESSAGE_BYTES });
  readonly #authenticator: PageAuthenticator;

  constructor(
    context: ConsoleContext,
    signIns: SignInStore,
    private readonly origins: () => readonly string[],
    onUse: () => void,
  ) {
    this.#authenticator = new PageAuthenticator(context, signIns, onUse);
  }

  get pageCount(): number {
    return this.#authenticator.pageCount;
  }

  serve(request: IncomingMessage, response: ServerResponse): void {
    const send = (status: number, { type, body }: Asset, headers?: object): void =>
      void response.writeHead(status, { ...HEADERS, "Content-Type": `${type}; charset=utf-8`, ...headers }).end(body);
    const { origin } = request.headers;
    if (!this.#hasOwnHost(request) || (origin !== undefined && !this.origins().includes(origin))) {
      send(403, text("The console is not served under this name. `ptygate console` opens it at its own address."));
      return;
    }
    const [path = ""] = (request.url ?? "").split("?");
    const file = this.#assets.file(path);
    if (request.method !== "GET" && request.method !== "HEAD") send(405, text("Only GET."), { Allow: "GET, HEAD" });
    // The console has no service worker, so a browser that asks to update one got it from another owner of the port.
    else if (request.headers["service-worker"]) send(404, text("None."), { "Clear-Site-Data": '"cache", "storage"' });
    else if (file) send(200, file);
    else if (!PAGES.test(path)) send(404, text("There is no such page. `ptygate console` opens the console."));
    else {
      const nonce = randomBytes(16).toString("base64");
      send(200, this.#assets.page(nonce, this.#authenticator.servedByKeys.newKey()), {
        "Content-Security-Policy": contentSecurityPolicy(this.origins(), nonce),
      });
    }
  }

  upgrade(request: IncomingMessage, connection: Duplex, head: Buffer, onAuthenticated: () => void): void {
    const { origin = "" } = request.headers;
    if (!this.#hasOwnHost(request) || !this.origins().includes(origin) || request.url !== SOCKET_PATH) {
      connection.end("HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n", () => connection.destroy());
      return;
    }
    this.#sockets.handleUpgrade(request, connection, head, (socket) => {
      socket.on("error", () => socket.terminate());
      this.#authenticator.authenticate({ socket, origin, address: request.socket.remoteAddress, onAuthenticated });
    });
  }

  /** Pages that are not signed out reconnect to the next daemon. */
  disconnectPages(areSignedOut: boolean): void {
    this.#authenticator.refusals.flush();
    this.#authenticator.servedByKeys.revokeAll();
    for (const socket of this.#sockets.clients) socket.close(areSignedOut ? CLOSE_SIGNED_OUT : CLOSE_GOING_AWAY);
  }

  /** Guards against DNS rebinding: any other Host is a name that someone has pointed at this machine. */
  #hasOwnHost({ headers }: IncomingMessage): boolean {
    return this.origins().some((origin) => new URL(origin).host === headers.host);
  }
}
