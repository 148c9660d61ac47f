import type { Tool as ListedTool } from "@modelcontextprotocol/server";
import { closest } from "fastest-levenshtein";
import { z } from "zod";
import { GateError } from "../common/errors.js";
import { shortened } from "../common/wording.js";
import type { Dialog } from "../gateway/confirming.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Call } from "../gateway/plan.js";
import type { Result } from "../gateway/result.js";

export interface ToolContext {
  readonly gateway: Gateway;
  readonly call: Call;
  /** The client's dialog, if it has one. */
  dialog(): Dialog | undefined;
}

export interface Tool {
  readonly name: string;
  listing(): ListedTool;
  call(context: ToolContext, args: Readonly<Record<string, unknown>>): Promise<Result>;
}

export interface Toolset {
  readonly instructions: string;
  readonly tools: readonly Tool[];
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
    const key = shortened(issue.keys[0] ?? "", 80);
    return `It has no argument "${key}"; the nearest is "${closest(key, known)}".`;
  }
  const name = issue.path.join(".");
  if (issue.code === "invalid_type" && issue.input === undefined) return `"${name}" is required.`;
  const cause = issue.code === "invalid_key" ? (issue.issues[0] ?? issue) : issue;
  return `${name ? `"${name}": ` : ""}${cause.message}.`;
}

/** Arguments are checked here, not by the SDK, so that a wrong one gets a result of the same shape as any other. */
export function defineTool<Schema extends z.ZodObject>(definition: Definition<Schema>): Tool {
  const { name, description, annotations, input, handle } = definition;
  const known = Object.keys(input.shape);
  return {
    name,
    listing() {
      const { $schema: _dialect, ...inputSchema } = z.toJSONSchema(input, { io: "input" });
      return { name, description, annotations, inputSchema: inputSchema as ListedTool["inputSchema"] };
    },
    call(context, args) {
      // Some models send null for every argument that they leave out.
      const given = Object.fromEntries(Object.entries(args).filter(([, value]) => value !== null));
      const parsed = input.safeParse(given, { reportInput: true });
      if (parsed.success) return handle(context, parsed.data);
      const why = parsed.error.issues.slice(0, 5).map((issue) => problemOf(issue, known));
      const text = {
        what: `${name} did nothing.`,
        why: why.join(" "),
        next: `Its arguments are: ${known.join(", ")}.`,
      };
      return context.gateway.refuse(context.call, new GateError("invalid", text));
    },
  };
}
