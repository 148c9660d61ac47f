import { CLOSE_NOT_A_PERSON, CLOSE_SIGNED_OUT } from "../auth/proof.js";
import type { ConsoleCall, PageEvent, PageWelcome, Reply, ReplyTo } from "../protocol.js";
import { openVerifiedSocket } from "./handshake.js";
import { Store } from "./store.js";

const TOKEN_STORAGE_KEY = "ptygate.token.1";
const RETRY_MS = 500;

export type SignedOutReason =
  | "no-sign-in"
  | "bad-code"
  | "bad-token"
  | "agent-token"
  | "old-page"
  | "ended"
  | "impostor"
  | "insecure"
  | "unreachable";
type ConnectionState = "connecting" | "live" | "lost" | SignedOutReason;

export type SignedInUser = Pick<PageWelcome, "user" | "roles" | "rights">;

type Listener = (message: PageEvent | Uint8Array) => void;

/** A browser may be set to refuse storage. The page then works until it is closed. */
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

function takeCode(): string | undefined {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code === null) return undefined;
  history.replaceState(null, "", location.pathname);
  return code;
}

/** The page's WebSocket to the daemon: sign-in, calls, events and reconnection. */
class DaemonConnection {
  readonly state = new Store<ConnectionState>("connecting");
  /** Notifies only when the user, roles or rights change. */
  readonly user = new Store<SignedInUser>({ user: "", roles: [], rights: [] });
  /** The version of the daemon that served this page, and of the one that is connected. */
  firstVersion: string | undefined;
  version: string | undefined;
  /** How far the daemon's clock is ahead of the browser's. */
  skewMs = 0;
  /** The page key outlives the daemon, so it is never stored: a later page at this origin could be anyone's. */
  #pageKey: string | undefined;
  #socket: WebSocket | undefined;
  #lastCallNumber = 0;
  readonly #pendingCalls = new Map<number, (reply: Omit<Reply, "n">) => void>();
  readonly #listeners = new Set<Listener>();

  start(): void {
    addEventListener("hashchange", () => {
      // A link pasted into this tab must not be trusted to a script that may be out of date.
      if (location.hash.includes("code=")) location.reload();
    });
    if (isSecureContext) void this.#signIn(takeCode());
    else this.state.set("insecure");
  }

  listen(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  call<C extends ConsoleCall>(call: C): Promise<ReplyTo<C["op"]>> {
    return new Promise((resolve, reject) => {
      if (!this.#socket) return reject(new Error("The daemon cannot be reached, so nothing was sent."));
      const n = ++this.#lastCallNumber;
      this.#pendingCalls.set(n, ({ value, error }) =>
        error === undefined ? resolve(value as ReplyTo<C["op"]>) : reject(new Error(error)),
      );
      this.#socket.send(JSON.stringify({ n, ...call }));
    });
  }

  /** Takes a token from `ptygate token create`, and sends it only to the daemon that served this page. */
  async signInWith(token: string): Promise<void> {
    const [name, key = ""] = document.querySelector("meta[name=served-by]")?.getAttribute("content")?.split(" ") ?? [];
    const socket = await openVerifiedSocket(key, name);
    if (typeof socket === "string") this.state.set(socket === "refused" ? "old-page" : socket);
    else this.#attach(socket, token, "bad-token");
  }

  /** A stored token is tried only on load, while the daemon that served this page still owns the port. */
  async #signIn(code: string | undefined): Promise<void> {
    const token = withStorage((storage) => storage.getItem(TOKEN_STORAGE_KEY));
    for (const secret of [code, token].filter((one) => typeof one === "string")) {
      const socket = await openVerifiedSocket(secret);
      if (typeof socket !== "string") return this.#attach(socket, secret);
      if (socket !== "refused") return this.state.set(socket);
    }
    this.state.set(code === undefined ? "no-sign-in" : "bad-code");
  }

  async #reconnect(pageKey: string): Promise<void> {
    const socket = await openVerifiedSocket(pageKey);
    if (typeof socket !== "string") this.#attach(socket, pageKey);
    else if (socket === "unreachable") setTimeout(() => void this.#reconnect(pageKey), RETRY_MS);
    else this.#end(socket === "refused" ? "ended" : socket);
  }

  #attach(socket: WebSocket, secret: string, ifRefused: SignedOutReason = "ended"): void {
    socket.onmessage = ({ data }) => {
      const message: PageEvent | Reply | Uint8Array =
        typeof data === "string" ? JSON.parse(data) : new Uint8Array(data);
      if ("n" in message) {
        this.#pendingCalls.get(message.n)?.(message);
        this.#pendingCalls.delete(message.n);
      } else if ("event" in message && message.event === "welcome") this.#onWelcome(socket, message);
      else for (const listener of this.#listeners) listener(message);
    };
    socket.onclose = ({ code }) => {
      const wasWelcomed = this.#socket === socket;
      this.#socket = undefined;
      for (const settle of this.#pendingCalls.values())
        settle({ error: "The connection ended before the daemon answered." });
      this.#pendingCalls.clear();
      const pageKey = this.#pageKey;
      if (code === CLOSE_SIGNED_OUT) return this.#end(wasWelcomed ? "ended" : ifRefused);
      if (code === CLOSE_NOT_A_PERSON) return this.#end("agent-token");
      if (!pageKey) return this.#end("unreachable");
      this.state.set("lost");
      setTimeout(() => void this.#reconnect(pageKey), RETRY_MS);
    };
    socket.send(JSON.stringify({ secret }));
  }

  #onWelcome(socket: WebSocket, { token, pageKey, version, now, user, roles, rights }: PageWelcome): void {
    this.#socket = socket;
    this.#pageKey = pageKey ?? this.#pageKey;
    withStorage((storage) => storage.setItem(TOKEN_STORAGE_KEY, token));
    this.version = version;
    this.firstVersion ??= version;
    this.skewMs = now - Date.now();
    const signedIn = { user, roles, rights };
    if (JSON.stringify(signedIn) !== JSON.stringify(this.user.value)) this.user.set(signedIn);
    this.state.set("live");
  }

  #end(state: SignedOutReason): void {
    this.#pageKey = undefined;
    this.state.set(state);
  }
}

export const daemon = new DaemonConnection();
