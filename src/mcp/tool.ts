import type { Tool as ListedTool } from "@modelcontextprotocol/server";
import { closest } from "fastest-levenshtein";
import { z } from "zod";
import type { Vocabulary } from "../common/advice.js";
import { GateError } from "../common/errors.js";
import { ellipsize } from "../common/text/format.js";
import type { Gateway } from "../gateway/gateway.js";
import type { ClientDialog } from "../gateway/human/confirm-tool.js";
import type { Call } from "../gateway/pipeline/plan.js";
import { type Result, renderResult } from "../gateway/result.js";

export interface ToolContext {
  readonly gateway: Gateway;
  readonly call: Call;
  /** The client's dialog, if it has one. */
  dialog(): ClientDialog | undefined;
}

export type ToolArguments = Readonly<Record<string, unknown>>;

export interface ToolAnswer {
  /** A string is sent as it is, and anything else as JSON. */
  readonly value: string | object;
  readonly isError: boolean;
  readonly isHeld?: boolean;
  /** Sent as a second text block, after a value that has no field for it. */
  readonly notice?: string;
}

export interface Tool {
  readonly name: string;
  listing(): ListedTool;
  call(context: ToolContext, args: ToolArguments): Promise<ToolAnswer>;
}

export interface Toolset {
  readonly instructions: string;
  readonly tools: readonly Tool[];
  /** Absent for the core toolset. */
  readonly vocabulary?: Vocabulary;
}

interface Definition<Schema extends z.ZodObject> {
  readonly name: string;
  readonly description: string;
  readonly annotations?: ListedTool["annotations"];
  readonly input: Schema;
  handle(context: ToolContext, args: z.output<Schema>): Promise<Result>;
}

function problemOf(issue: z.core.$ZodIssue, known: string[]): string {
  if (issue.code === "unrecognized_keys") {
    const key = ellipsize(issue.keys[0] ?? "", 80);
    if (known.length === 0) return `It has no argument "${key}".`;
    return `It has no argument "${key}"; the nearest is "${closest(key, known)}".`;
  }
  const name = issue.path.join(".");
  if (issue.code === "invalid_type" && issue.input === undefined) return `"${name}" is required.`;
  const cause = issue.code === "invalid_key" ? (issue.issues[0] ?? issue) : issue;
  return `${name ? `"${name}": ` : ""}${cause.message}.`;
}

/** Validates here, not in the SDK, so that a bad argument gets the same kind of result as any other error. */
export function checkedArguments<Schema extends z.ZodObject>(
  name: string,
  input: Schema,
  args: ToolArguments,
): z.output<Schema> {
  // Some models send null for every argument that they leave out.
  const given = Object.fromEntries(Object.entries(args).filter(([, value]) => value !== null));
  const parsed = input.safeParse(given, { reportInput: true });
  if (parsed.success) return parsed.data;
  const known = Object.keys(input.shape);
  const why = parsed.error.issues.slice(0, 5).map((issue) => problemOf(issue, known));
  const next = known.length > 0 ? `Its arguments are: ${known.join(", ")}.` : "Call it with none.";
  throw new GateError("invalid", { what: `${name} did nothing.`, why: why.join(" "), next });
}

/** Size limits would cost the agent's context in every chat, and the error names the one that a call exceeds. */
const UNLISTED_KEYWORDS = ["maxLength", "minLength", "maxItems", "propertyNames"];

export function inputSchemaOf(input: z.ZodObject): ListedTool["inputSchema"] {
  const override = ({ jsonSchema }: { jsonSchema: Record<string, unknown> }): void => {
    for (const key of UNLISTED_KEYWORDS) delete jsonSchema[key];
    if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
  };
  const { $schema: _draft, ...schema } = z.toJSONSchema(input, { io: "input", override });
  return schema as ListedTool["inputSchema"];
}

export function defineTool<Schema extends z.ZodObject>({ input, handle, ...listed }: Definition<Schema>): Tool {
  const { name } = listed;
  function resultOf(context: ToolContext, args: ToolArguments): Promise<Result> {
    try {
      return handle(context, checkedArguments(name, input, args));
    } catch (error) {
      if (error instanceof GateError) return context.gateway.refuse(context.call, error);
      throw error;
    }
  }
  return {
    name,
    listing: () => ({ ...listed, inputSchema: inputSchemaOf(input) }),
    async call(context, args) {
      const value = renderResult(await resultOf(context, args));
      const { status } = value;
      return { value, isError: status === "denied" || status === "error", isHeld: status === "needs_approval" };
    },
  };
}
