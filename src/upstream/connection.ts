// The only entry to the MCP client library. It is loaded when the first server starts.
import {
  Client,
  type ClientContext,
  type CreateMessageResult,
  type ElicitResult,
  ProtocolError,
  ProtocolErrorCode,
  type RequestOptions,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import { messageOf } from "../common/errors.js";
import { VERSION } from "../common/package-info.js";
import { MAX_TIMER_MS } from "../common/timers.js";
import { HttpTransport } from "./http-transport.js";
import { StdioTransport } from "./stdio-transport.js";
import type { UpstreamTransport } from "./transport.js";
import {
  ConnectionError,
  LISTS,
  type ListItems,
  type McpListName,
  type ServerRequest,
  type UpstreamOperation,
  type UpstreamReply,
  type UpstreamTarget,
} from "./types.js";

export interface ConnectionOptions {
  readonly maxBytes: number;
  readonly sampling: boolean;
  readonly elicitation: boolean;
  /** The server supports only a protocol revision that has no `initialize`. */
  readonly isModern: boolean;
  onChanged(list: McpListName): void;
  onServerRequest(request: ServerRequest, signal: AbortSignal): Promise<object>;
  /** The server sent a request that the policy does not allow. */
  onRefused(method: string): void;
  onClosed(connection: UpstreamConnection): void;
}

const LISTINGS = {
  tools: { capability: "tools", method: "tools/list", member: "tools" },
  resources: { capability: "resources", method: "resources/list", member: "resources" },
  templates: { capability: "resources", method: "resources/templates/list", member: "resourceTemplates" },
  prompts: { capability: "prompts", method: "prompts/list", member: "prompts" },
} as const;

const MAX_PAGES = 256;
/** Each item is judged at every listing, while all other clients wait. */
const MAX_LISTED = 2000;
const BAD_REQUEST = 400;

/** One connection to one server. */
export class UpstreamConnection {
  readonly #transport: UpstreamTransport;
  readonly #client: Client;
  readonly #maxBytes: number;

  constructor(target: UpstreamTarget, options: ConnectionOptions) {
    const { maxBytes, sampling, elicitation, isModern, onChanged, onServerRequest } = options;
    this.#transport = "url" in target ? new HttpTransport(target, maxBytes) : new StdioTransport(target, maxBytes);
    const listenerFor = (list: McpListName) => ({
      autoRefresh: false,
      debounceMs: 0,
      onChanged: () => onChanged(list),
    });
    const client = new Client(
      { name: "ptygate", version: VERSION },
      {
        capabilities: { ...(sampling && { sampling: {} }), ...(elicitation && { elicitation: { form: {} } }) },
        versionNegotiation: { mode: isModern ? "auto" : "legacy" },
        listChanged: Object.fromEntries(LISTS.map((list) => [list, listenerFor(list)])),
      },
    );
    // Also for a server that did not declare `listChanged`.
    for (const list of LISTS)
      client.setNotificationHandler(`notifications/${list}/list_changed`, () => onChanged(list));
    const forward = <Answer>(request: ServerRequest, { mcpReq }: ClientContext): Promise<Answer> =>
      onServerRequest(request, mcpReq.signal) as Promise<Answer>;
    if (sampling) client.setRequestHandler("sampling/createMessage", forward<CreateMessageResult>);
    if (elicitation) client.setRequestHandler("elicitation/create", forward<ElicitResult>);
    client.fallbackRequestHandler = async ({ method }) => {
      options.onRefused(method);
      throw new ProtocolError(ProtocolErrorCode.MethodNotFound, "ptygate's policy does not let this server ask that.");
    };
    client.onclose = () => options.onClosed(this);
    this.#client = client;
    this.#maxBytes = maxBytes;
  }

  /** False if the server declined the handshake, as a server of a later revision does. */
  async connect(signal: AbortSignal, mayDecline: boolean): Promise<boolean> {
    try {
      await this.#client.connect(this.#transport, { signal, timeout: MAX_TIMER_MS });
      return true;
    } catch (error) {
      const isDeclined =
        (error instanceof ProtocolError && !(error.data instanceof ConnectionError)) ||
        (error instanceof SdkHttpError && error.status === BAD_REQUEST);
      if (isDeclined && mayDecline) return false;
      throw error;
    }
  }

  /** All pages, with limits that the SDK's own pagination lacks. Too many tools are an error, and other lists are cut. */
  async list<Name extends keyof ListItems>(name: Name, signal: AbortSignal): Promise<ListItems[Name][]> {
    const { capability, method, member } = LISTINGS[name];
    if (!this.#client.getServerCapabilities()?.[capability]) return [];
    let items: ListItems[Name][] = [];
    let cursor: string | undefined;
    for (let pages = 0, bytes = 0; pages < MAX_PAGES; pages++) {
      const params = cursor === undefined ? {} : { cursor };
      const page = await this.#client.request({ method, params }, { signal, timeout: MAX_TIMER_MS });
      items = items.concat((page as Record<string, unknown>)[member] as ListItems[Name][]);
      bytes += JSON.stringify(page).length;
      if (items.length > MAX_LISTED || bytes > this.#maxBytes) break;
      if (!page.nextCursor || page.nextCursor === cursor) return items;
      cursor = page.nextCursor;
    }
    if (name !== "tools") return items.slice(0, MAX_LISTED);
    throw new ConnectionError(`It lists more than ${MAX_LISTED} tools, ${MAX_PAGES} pages or max_result_bytes.`);
  }

  get hasResources(): boolean {
    return this.#client.getServerCapabilities()?.resources !== undefined;
  }

  /** Never retries. A JSON-RPC error from the server is returned as a reply. */
  async send(operation: UpstreamOperation, given: RequestOptions): Promise<UpstreamReply> {
    try {
      return await this.#send(operation, { ...given, timeout: MAX_TIMER_MS });
    } catch (error) {
      if (!(error instanceof ProtocolError) || error.data instanceof ConnectionError) throw error;
      const { code, message, data } = error;
      // This error would make the client open a URL of the server's choice.
      if (code !== ProtocolErrorCode.UrlElicitationRequired) return { kind: "error", value: { code, message, data } };
      const refusal = "The server wants the user to open a web page, which ptygate does not pass on.";
      return { kind: "error", value: { code: ProtocolErrorCode.InternalError, message: refusal } };
    }
  }

  /** Passes on only the members of a finished result, so that the server cannot turn it into a request to the client. */
  async #send(operation: UpstreamOperation, options: RequestOptions): Promise<UpstreamReply> {
    const client = this.#client;
    if (operation.kind === "resource") {
      const params = { uri: operation.uri };
      const { contents, _meta } = await client.request({ method: "resources/read", params }, options);
      return { kind: "resource", value: { contents, ...withoutReservedMeta(_meta) } };
    }
    if (operation.kind === "prompt") {
      const { kind: _kind, ...params } = operation;
      const { description, messages, _meta } = await client.getPrompt(params, options);
      return { kind: "prompt", value: { description, messages, ...withoutReservedMeta(_meta) } };
    }
    // Given a definition, the SDK never retries. Without the output schema, it leaves validation to the agent's client.
    const toolDefinition = { name: operation.tool.name, inputSchema: operation.tool.inputSchema };
    const params = { name: operation.tool.name, arguments: operation.arguments };
    const { content, structuredContent, isError, _meta } = await client.callTool(params, {
      ...options,
      toolDefinition,
    });
    return { kind: "tool", value: { content, structuredContent, isError, ...withoutReservedMeta(_meta) } };
  }

  /** Why something failed, in a sentence. */
  classifyError(error: unknown): ConnectionError {
    const known = this.#transport.closeReason ?? (error instanceof ProtocolError ? error.data : error);
    if (known instanceof ConnectionError) return known;
    if (error instanceof UnauthorizedError)
      return new ConnectionError("It refused the login. ptygate sends only its headers.");
    if (error instanceof SdkHttpError) return new ConnectionError(`It answered with HTTP status ${error.status}.`);
    if (error instanceof SdkError && error.code === SdkErrorCode.InvalidResult)
      return new ConnectionError("Its answer is not valid MCP.", { isFatal: false });
    const cause = error instanceof TypeError && error.cause;
    const why = cause ? `It cannot be reached: ${messageOf(cause)}` : messageOf(error).replace(/\.$/, "");
    return new ConnectionError(`${why}.`);
  }

  strayOutput(mask: (text: string) => string): string {
    return this.#transport.strayOutput(mask);
  }

  async close(): Promise<void> {
    if (this.#transport instanceof HttpTransport) await this.#transport.endSession();
    await this.#transport.close();
  }
}

function withoutReservedMeta(meta: object | undefined): { _meta?: Record<string, unknown> } {
  const own = Object.entries(meta ?? {}).filter(([key]) => !key.startsWith("io.modelcontextprotocol/"));
  return own.length > 0 ? { _meta: Object.fromEntries(own) } : {};
}
