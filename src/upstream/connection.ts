// The only entry to the MCP client library, which is loaded when the first server starts.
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
  type CreateMessageRequest,
  type ElicitRequest,
  LISTS,
  type ListName,
  type Prompt,
  type Resource,
  type Template,
  type Tool,
  type UpstreamOperation,
  type UpstreamReply,
  type UpstreamTarget,
} from "./types.js";

export type ServerRequest = CreateMessageRequest | ElicitRequest;

export interface ConnectionOptions {
  readonly maxBytes: number;
  readonly sampling: boolean;
  readonly elicitation: boolean;
  /** It speaks only a revision that has no `initialize`. */
  readonly isModern: boolean;
  onChanged(list: ListName): void;
  onQuestion(question: ServerRequest, signal: AbortSignal): Promise<object>;
  /** It asked for something that it may not. */
  onRefused(method: string): void;
  onClosed(): void;
}

export interface ListItems {
  readonly tools: Tool;
  readonly resources: Resource;
  readonly templates: Template;
  readonly prompts: Prompt;
}

const LISTINGS = {
  tools: { capability: "tools", method: "tools/list", member: "tools" },
  resources: { capability: "resources", method: "resources/list", member: "resources" },
  templates: { capability: "resources", method: "resources/templates/list", member: "resourceTemplates" },
  prompts: { capability: "prompts", method: "prompts/list", member: "prompts" },
} as const;

const MAX_PAGES = 256;
/** Each is judged at every listing, while all other clients wait. */
const MAX_LISTED = 2000;
const BAD_REQUEST = 400;

/** One connection to one server. */
export class UpstreamConnection {
  readonly #wire: UpstreamTransport;
  readonly #client: Client;
  readonly #maxBytes: number;

  constructor(target: UpstreamTarget, options: ConnectionOptions) {
    const { maxBytes, sampling, elicitation, isModern, onChanged, onQuestion } = options;
    this.#wire = "url" in target ? new HttpTransport(target, maxBytes) : new StdioTransport(target, maxBytes);
    const listeners = LISTS.map((list) => [
      list,
      { autoRefresh: false, debounceMs: 0, onChanged: () => onChanged(list) },
    ]);
    const client = new Client(
      { name: "ptygate", version: VERSION },
      {
        capabilities: { ...(sampling && { sampling: {} }), ...(elicitation && { elicitation: { form: {} } }) },
        versionNegotiation: { mode: isModern ? "auto" : "legacy" },
        listChanged: Object.fromEntries(listeners),
      },
    );
    // Also from a server that did not say that it would send them.
    for (const list of LISTS)
      client.setNotificationHandler(`notifications/${list}/list_changed`, () => onChanged(list));
    const passOn = <Answer>(question: ServerRequest, { mcpReq }: ClientContext): Promise<Answer> =>
      onQuestion(question, mcpReq.signal) as Promise<Answer>;
    if (sampling) client.setRequestHandler("sampling/createMessage", passOn<CreateMessageResult>);
    if (elicitation) client.setRequestHandler("elicitation/create", passOn<ElicitResult>);
    client.fallbackRequestHandler = async ({ method }) => {
      options.onRefused(method);
      throw new ProtocolError(ProtocolErrorCode.MethodNotFound, "ptygate's policy does not let this server ask that.");
    };
    client.onclose = options.onClosed;
    this.#client = client;
    this.#maxBytes = maxBytes;
  }

  /** False if the server turned the handshake down, as one of a later revision does. */
  async connect(signal: AbortSignal, mayDecline: boolean): Promise<boolean> {
    try {
      await this.#client.connect(this.#wire, { signal, timeout: MAX_TIMER_MS });
      return true;
    } catch (error) {
      const isDeclined =
        (error instanceof ProtocolError && !(error.data instanceof ConnectionError)) ||
        (error instanceof SdkHttpError && error.status === BAD_REQUEST);
      if (isDeclined && mayDecline) return false;
      throw error;
    }
  }

  /** All pages of it. The library's own way would keep any amount. Tools past a limit are a fault, and the rest are left out. */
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

  /** Sends it once. An error of the server's own is a reply. */
  async send(errand: UpstreamOperation, tool: Tool | undefined, given: RequestOptions): Promise<UpstreamReply> {
    try {
      return await this.#send(errand, tool, { ...given, timeout: MAX_TIMER_MS });
    } catch (error) {
      if (!(error instanceof ProtocolError) || error.data instanceof ConnectionError) throw error;
      const { code, message, data } = error;
      // That one would have the client open an address of the server's choice.
      if (code !== ProtocolErrorCode.UrlElicitationRequired) return { kind: "error", value: { code, message, data } };
      const refusal = "The server wants the user to open a web page, which ptygate does not pass on.";
      return { kind: "error", value: { code: ProtocolErrorCode.InternalError, message: refusal } };
    }
  }

  /** Only the members of a finished result go on, so that none can turn it into a question to the client. */
  async #send(errand: UpstreamOperation, tool: Tool | undefined, options: RequestOptions): Promise<UpstreamReply> {
    const client = this.#client;
    if (errand.kind === "resource") {
      const { contents, _meta } = await client.request(
        { method: "resources/read", params: { uri: errand.uri } },
        options,
      );
      return { kind: "resource", value: { contents, ...ownMeta(_meta) } };
    }
    const { name } = errand;
    if (errand.kind === "prompt") {
      const { description, messages, _meta } = await client.getPrompt({ name, arguments: errand.arguments }, options);
      return { kind: "prompt", value: { description, messages, ...ownMeta(_meta) } };
    }
    // With a definition the library never repeats a call, and without its output schema it leaves the result to the agent's client.
    const toolDefinition = { name, inputSchema: tool?.inputSchema ?? { type: "object" as const } };
    const result = await client.callTool({ name, arguments: errand.arguments }, { ...options, toolDefinition });
    const { content, structuredContent, isError, _meta } = result;
    return { kind: "tool", value: { content, structuredContent, isError, ...ownMeta(_meta) } };
  }

  /** Why something failed, in a sentence. `isFatal`: the connection is of no more use. */
  classifyError(error: unknown): { fault: ConnectionError; isFatal: boolean } {
    const fatal = (fault: ConnectionError | string) => ({
      fault: typeof fault === "string" ? new ConnectionError(fault) : fault,
      isFatal: true,
    });
    if (this.#wire.closeReason) return fatal(this.#wire.closeReason);
    if (error instanceof ConnectionError) return fatal(error);
    if (error instanceof ProtocolError && error.data instanceof ConnectionError)
      return { fault: error.data, isFatal: !error.data.isTooLarge };
    if (error instanceof UnauthorizedError) return fatal("It refused the login. ptygate sends only its headers.");
    if (error instanceof SdkHttpError) return fatal(`It answered with HTTP status ${error.status}.`);
    if (error instanceof SdkError && error.code === SdkErrorCode.InvalidResult)
      return { fault: new ConnectionError("Its answer is not valid MCP."), isFatal: false };
    const cause = error instanceof TypeError && error.cause;
    return fatal(cause ? `It cannot be reached: ${messageOf(cause)}.` : `${messageOf(error).replace(/\.$/, "")}.`);
  }

  strayOutput(mask: (text: string) => string): string {
    return this.#wire.strayOutput(mask);
  }

  async close(): Promise<void> {
    if (this.#wire instanceof HttpTransport) await this.#wire.endSession();
    await this.#wire.close();
  }
}

function ownMeta(meta: object | undefined): { _meta?: Record<string, unknown> } {
  const own = Object.entries(meta ?? {}).filter(([key]) => !key.startsWith("io.modelcontextprotocol/"));
  return own.length > 0 ? { _meta: Object.fromEntries(own) } : {};
}
