import { type ErrorCode, tryOrUndefined } from "../../common/errors.js";

export type RequestId = string | number;

/** The parts of a JSON-RPC message that the relay reads. */
export interface JsonRpcMessage {
  readonly id?: RequestId;
  readonly method?: string;
  readonly params?: { readonly requestId?: RequestId; readonly _meta?: Readonly<Record<string, unknown>> };
  readonly result?: unknown;
}

const PARSE_ERROR = -32700;
const INTERNAL_ERROR = -32603;
const REVISION_KEY = "io.modelcontextprotocol/protocolVersion";

export function parseMessage(line: string): JsonRpcMessage | undefined {
  const message = tryOrUndefined(() => JSON.parse(line));
  return message?.jsonrpc === "2.0" ? message : undefined;
}

const SCALAR_MEMBER = String.raw`\s*"\w+"\s*:\s*(?:"(?:[^"\\]|\\.)*"|[-+.\w]+)\s*`;
const LEADING_MEMBERS = new RegExp(String.raw`^\s*\{((?:${SCALAR_MEMBER},)*)`);
const TRAILING_MEMBERS = new RegExp(String.raw`((?:,${SCALAR_MEMBER})*)\}\s*$`);

/** Recovers the id and method of an oversized message from its two ends, as they come before or after the payload. */
export function messageFromEdges(head: string, tail = ""): JsonRpcMessage {
  const [before = "", after = ""] = [LEADING_MEMBERS.exec(head)?.[1], TRAILING_MEMBERS.exec(tail)?.[1]];
  const { id, method } = parseMessage(`{${before}"jsonrpc":"2.0"${after}}`) ?? {};
  return { id, method, params: { _meta: { [REVISION_KEY]: (head + tail).includes(REVISION_KEY) } } };
}

export function ranInDefaultTerminal({ params }: JsonRpcMessage, { result }: JsonRpcMessage): boolean {
  const { name, arguments: args } = Object(params);
  return name === "terminal_run" && args?.terminal === undefined && !!Object(result).structuredContent?.terminal;
}

/** The answer to a request that no daemon will answer. A tool call gets a result, since that is what a model is shown. */
export function failureReply({ id, method, params }: JsonRpcMessage, code: ErrorCode, message: string): string {
  if (method !== "tools/call") {
    return JSON.stringify({ jsonrpc: "2.0", id, error: { code: method ? INTERNAL_ERROR : PARSE_ERROR, message } });
  }
  const structuredContent = { status: "error", code, message };
  const content = [{ type: "text", text: JSON.stringify(structuredContent) }];
  // Requests that name their revision are of 2026-07-28 or later, where every result states its type.
  const resultType = params?._meta?.[REVISION_KEY] ? "complete" : undefined;
  return JSON.stringify({ jsonrpc: "2.0", id, result: { resultType, content, structuredContent, isError: true } });
}
