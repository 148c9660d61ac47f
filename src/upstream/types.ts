import type {
  CallToolResult,
  CreateMessageRequest,
  ElicitRequest,
  GetPromptResult,
  Progress,
  Prompt,
  ReadResourceResult,
  Resource,
  ResourceTemplateType as Template,
  Tool,
} from "@modelcontextprotocol/client";
import type { ProgramSpec } from "../sandbox/supervisor/launch-plan.js";
import type { Supervision } from "../sandbox/supervisor/supervisor.js";

export type { CreateMessageRequest, ElicitRequest, Progress, Prompt, Resource, Template, Tool };

export interface StdioTarget {
  readonly program: ProgramSpec;
  readonly supervision?: Supervision;
  /** For the supervisor's socket. */
  readonly directory: string;
}

export interface HttpTarget {
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
}

export type UpstreamTarget = StdioTarget | HttpTarget;

export const LISTS = ["tools", "resources", "prompts"] as const;
export type McpListName = (typeof LISTS)[number];

export interface ListItems {
  readonly tools: Tool;
  readonly resources: Resource;
  readonly templates: Template;
  readonly prompts: Prompt;
}

/** What a server may ask of the client. */
export type ServerRequest = CreateMessageRequest | ElicitRequest;

export type MethodOperation =
  | { readonly kind: "prompt"; readonly name: string; readonly arguments?: Readonly<Record<string, string>> }
  | { readonly kind: "resource"; readonly uri: string };

/** What is asked of a server, under the server's own names. */
export type UpstreamOperation =
  | { readonly kind: "tool"; readonly tool: Tool; readonly arguments: Readonly<Record<string, unknown>> }
  | MethodOperation;

export type UpstreamReply =
  | { readonly kind: "tool"; readonly value: CallToolResult }
  | { readonly kind: "prompt"; readonly value: GetPromptResult }
  | { readonly kind: "resource"; readonly value: ReadResourceResult }
  | { readonly kind: "error"; readonly value: { code: number; message: string; data?: unknown } };

/** Its message is a sentence about the server, and may quote its output. */
export class ConnectionError extends Error {
  readonly isTooLarge: boolean;
  /** The connection is unusable. */
  readonly isFatal: boolean;

  constructor(message: string, { isTooLarge = false, isFatal = true } = {}) {
    super(message);
    this.isTooLarge = isTooLarge;
    this.isFatal = isFatal;
  }
}

export function tooLarge(maxBytes: number, { isFatal = true } = {}): ConnectionError {
  const message = `It sent a message of more than ${maxBytes} bytes, which is the limit (max_result_bytes).`;
  return new ConnectionError(message, { isTooLarge: true, isFatal });
}
