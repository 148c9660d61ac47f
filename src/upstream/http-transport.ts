import {
  type JSONRPCMessage,
  StreamableHTTPClientTransport,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import { waitAtMost } from "../common/timers.js";
import { basicLoginOf } from "../policy/upstream/upstream-secrets.js";
import { errorResponse, type UpstreamTransport } from "./transport.js";
import { ConnectionError, type HttpTarget, tooLarge } from "./types.js";

const EVENT_END = /\n\r?\n|\r\r/g;
const END_SESSION_MS = 500;
/** Each answer to a server's request takes a connection of its own. */
const MAX_ANSWERS_IN_FLIGHT = 64;

/** Counts a body, or each event of a stream, and cuts it off at the limit. */
function sizeLimited(response: Response, maxBytes: number, onExcess: () => void): Response {
  const isStream = response.headers.get("content-type")?.startsWith("text/event-stream");
  let bytes = 0;
  let carried = "";
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      const text = isStream ? carried + Buffer.from(chunk).toString("latin1") : "";
      let longest = 0;
      let from = -bytes + carried.length;
      for (const { index } of text.matchAll(EVENT_END)) [longest, from] = [Math.max(longest, index - from), index];
      bytes = carried.length + chunk.length - from;
      carried = text.slice(-2);
      if (Math.max(longest, bytes) <= maxBytes) return controller.enqueue(chunk);
      onExcess();
      controller.error(tooLarge(maxBytes));
    },
  });
  return response.body ? new Response(response.body.pipeThrough(counter), response) : response;
}

/** `fetch` refuses a URL with a login in it. */
function withoutLogin({ url, headers }: HttpTarget): [URL, Record<string, string>] {
  if (!/^https?:/i.test(url) || !URL.canParse(url)) throw new ConnectionError("Its url is no http or https address.");
  const address = new URL(url);
  const login = basicLoginOf(url);
  address.username = address.password = "";
  return [address, { ...(login && { Authorization: `Basic ${login}` }), ...headers }];
}

export class HttpTransport extends StreamableHTTPClientTransport implements UpstreamTransport {
  closeReason: ConnectionError | undefined;
  #answersInFlight = 0;

  constructor(target: HttpTarget, maxBytes: number) {
    const [url, headers] = withoutLogin(target);
    super(url, {
      requestInit: { headers },
      // The connection ends too, or the transport would resume the stream and be sent the same again.
      fetch: async (address, init) =>
        sizeLimited(await fetch(address, init), maxBytes, () => {
          this.closeReason ??= tooLarge(maxBytes);
          void this.close();
        }),
    });
  }

  /** A request whose stream breaks would otherwise wait for its timeout. An answered request ignores the failure. */
  override send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if (!("method" in message)) return this.#answer(message, options);
    if (!("id" in message) || options?.onRequestStreamEnd) return super.send(message, options);
    const onRequestStreamEnd = (): void =>
      this.onmessage?.(errorResponse(message.id, new ConnectionError("The connection broke before its answer.")));
    return super.send(message, { ...options, onRequestStreamEnd });
  }

  async #answer(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if (this.#answersInFlight >= MAX_ANSWERS_IN_FLIGHT) {
      this.closeReason ??= new ConnectionError("It sends requests faster than it takes their answers.");
      return this.close();
    }
    this.#answersInFlight++;
    await super.send(message, options).finally(() => this.#answersInFlight--);
  }

  /** Lets the server drop its session. */
  async endSession(): Promise<void> {
    await waitAtMost(END_SESSION_MS, this.terminateSession()).catch(() => undefined);
  }

  strayOutput(): string {
    return "";
  }
}
