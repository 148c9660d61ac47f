import { randomBytes } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { WebSocketServer } from "ws";
import { type Asset, Assets } from "./assets.js";
import { PageAuthenticator } from "./auth/page-authenticator.js";
import { CLOSE_SIGNED_OUT, SOCKET_PATH } from "./auth/proof.js";
import type { SignInStore } from "./auth/sign-in-store.js";
import type { ConsoleContext } from "./context.js";

/** Room for a long command to explain. The page sends a paste in pieces. */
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
    // A policy cannot name an IPv6 address.
    `connect-src ${origins.map((origin) => (origin.includes("[") ? "'self'" : origin.replace(/^http/, "ws"))).join(" ")}`,
    "worker-src 'none'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; ");

const text = (body: string): Asset => ({ type: "text/plain", body: `${body}\n` });

/** HTTP gives only the page's own files. All else travels on a WebSocket whose two ends have proven themselves. */
export class ConsoleRouter {
  readonly #assets = new Assets();
  // Browsers send no pings, and answers to a stranger's would pile up unread.
  readonly #sockets = new WebSocketServer({ noServer: true, autoPong: false, maxPayload: MAX_MESSAGE_BYTES });
  readonly #door: PageAuthenticator;

  constructor(
    host: ConsoleContext,
    signIns: SignInStore,
    private readonly origins: () => readonly string[],
    onUse: () => void,
  ) {
    this.#door = new PageAuthenticator(host, signIns, onUse);
  }

  get pageCount(): number {
    return this.#door.pageCount;
  }

  serve(request: IncomingMessage, response: ServerResponse): void {
    const send = (status: number, { type, body }: Asset, more?: object): void =>
      void response.writeHead(status, { ...HEADERS, "Content-Type": `${type}; charset=utf-8`, ...more }).end(body);
    const { origin } = request.headers;
    if (!this.#isForUs(request) || (origin !== undefined && !this.origins().includes(origin))) {
      send(403, text("The console is not served under this name. `ptygate console` opens it at its own address."));
      return;
    }
    const [path = ""] = (request.url ?? "").split("?");
    const file = this.#assets.file(path);
    if (request.method !== "GET" && request.method !== "HEAD") send(405, text("Only GET."), { Allow: "GET, HEAD" });
    // The console has none, so a browser that looks for an update of one got it from another holder of the port.
    else if (request.headers["service-worker"]) send(404, text("None."), { "Clear-Site-Data": '"cache", "storage"' });
    else if (file) send(200, file);
    else if (!PAGES.test(path)) send(404, text("There is no such page. `ptygate console` opens the console."));
    else {
      const nonce = randomBytes(16).toString("base64");
      send(200, this.#assets.page(nonce, this.#door.servedByKeys.newKey()), {
        "Content-Security-Policy": contentSecurityPolicy(this.origins(), nonce),
      });
    }
  }

  upgrade(request: IncomingMessage, connection: Duplex, head: Buffer, onSignedIn: () => void): void {
    const { origin = "" } = request.headers;
    if (!this.#isForUs(request) || !this.origins().includes(origin) || request.url !== SOCKET_PATH) {
      connection.end("HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n", () => connection.destroy());
      return;
    }
    this.#sockets.handleUpgrade(request, connection, head, (socket) => {
      socket.on("error", () => socket.terminate());
      this.#door.authenticate(socket, origin, request.socket.remoteAddress, onSignedIn);
    });
  }

  /** Pages that are not signed out wait for the next daemon. */
  disconnectPages(areSignedOut: boolean): void {
    this.#door.refusals.flush();
    this.#door.servedByKeys.revokeAll();
    for (const socket of this.#sockets.clients) socket.close(areSignedOut ? CLOSE_SIGNED_OUT : CLOSE_GOING_AWAY);
  }

  /** Any other name is one that someone has pointed at this machine. */
  #isForUs({ headers }: IncomingMessage): boolean {
    return this.origins().some((origin) => new URL(origin).host === headers.host);
  }
}
