import type { ErrorCode } from "../common/errors.js";

export type RequestId = string | number;

/** The parts of a JSON-RPC message that the relay looks at. */
export interface Message {
  readonly id?: RequestId;
  readonly method?: string;
  readonly params?: { readonly requestId?: RequestId; readonly _meta?: Readonly<Record<string, unknown>> };
  readonly result?: unknown;
}

const PARSE_ERROR = -32700;
const INTERNAL_ERROR = -32603;
const REVISION_KEY = "io.modelcontextprotocol/protocolVersion";

export function parseMessage(line: string): Message | undefined {
  try {
    const message = JSON.parse(line);
    return message?.jsonrpc === "2.0" ? message : undefined;
  } catch {
    return undefined;
  }
}

/** The answer to a request that no daemon will answer. A tool call gets a result, since that is what a model is shown. */
export function failureReply({ id, method, params }: Message, code: ErrorCode, message: string): string {
  if (method !== "tools/call") {
    return JSON.stringify({ jsonrpc: "2.0", id, error: { code: method ? INTERNAL_ERROR : PARSE_ERROR, message } });
  }
  const structuredContent = { status: "error", code, message };
  const content = [{ type: "text", text: JSON.stringify(structuredContent) }];
  // Requests that name their revision are of 2026-07-28 or later, where every result says its type.
  const resultType = params?._meta?.[REVISION_KEY] ? "complete" : undefined;
  return JSON.stringify({ jsonrpc: "2.0", id, result: { resultType, content, structuredContent, isError: true } });
}
