import type { Tool as ListedTool } from "@modelcontextprotocol/server";
import { z } from "zod";
import { joinMessages, type Message, renderMessage, type Vocabulary } from "../../../common/advice.js";
import { GateError } from "../../../common/errors.js";
import { joinSentences } from "../../../common/text/format.js";
import type { Client } from "../../../gateway/client.js";
import type { ConfirmArguments } from "../../../gateway/human/confirm-tool.js";
import type { Call } from "../../../gateway/pipeline/plan.js";
import { type RenderedResult, type Result, renderResult } from "../../../gateway/result.js";
import {
  checkedArguments,
  inputSchemaOf,
  type Tool,
  type ToolAnswer,
  type ToolArguments,
  type ToolContext,
} from "../../tool.js";
import { justificationText, milliseconds } from "../arguments.js";
import { coerceArguments } from "./coerce-arguments.js";

export type Value = ToolAnswer["value"];

interface StepParts extends Pick<ConfirmArguments, "afterwards" | "in_advance"> {
  act(call: Call): Promise<Result>;
  /** Hears only a result that went through, at once or after an approval. It may give the next step. */
  shape(result: Result): Value | Step;
  /** What the agent is told beside the result, in place of the core's hint. */
  notice?(result: Result): Message | undefined;
  /** Goes with a hold or a denial. */
  stopped?(result: Result): object;
}

/** One call of the gateway. If it is held, the approval comes back to this very step. */
export class Step {
  constructor(readonly parts: StepParts) {}
}

export interface AdapterOptions {
  readonly vocabulary: Vocabulary;
  /** Arguments may come inside this one. */
  readonly nestedIn?: string;
  /** Results have `success`. */
  readonly hasSuccess?: boolean;
  failure(error: RenderedResult, tool: string, args: ToolArguments): Pick<ToolAnswer, "value" | "isError">;
}

interface Definition<Schema extends z.ZodObject> {
  readonly name: string;
  readonly description: string;
  readonly isReadOnly?: boolean;
  readonly input: Schema;
  /** May throw GateError. */
  plan(context: ToolContext, args: z.output<Schema>): Step;
}

interface CallInProgress {
  readonly tool: string;
  readonly args: ToolArguments;
  readonly step: Step;
}

export const CONFIRM = "confirm_dangerous_command";
export const HELD_CALLS =
  `A dangerous call returns needs_approval and has not run: call ${CONFIRM} with its approval_id, and tell the user ` +
  "that a request waits for them. Never work around a held or denied command by spelling it differently or putting it in a script.";

export const confirmInput = z.strictObject({
  approval_id: z.string().max(64),
  justification: justificationText.describe("Why it is needed, in a sentence. The human sees it.").optional(),
  wait_ms: milliseconds.describe("How long to wait for the human. Default 40000.").optional(),
});

/** More than can be open or remembered in the approval queue. */
const HOLDS_KEPT = 1000;
const SHARED_VOCABULARY: Vocabulary = { waitFor: "The pattern", wholeCommand: "whole command at a shell's prompt" };

/** Serves another server's tools over the gateway: what all such toolsets do about arguments, holds, errors and wording. */
export class Adapter {
  readonly #holds = new WeakMap<Client, Map<string, CallInProgress>>();

  readonly #vocabulary: Vocabulary;

  constructor(private readonly options: AdapterOptions) {
    this.#vocabulary = { ...SHARED_VOCABULARY, ...options.vocabulary };
  }

  tool<Schema extends z.ZodObject>({ plan, ...definition }: Definition<Schema>): Tool {
    const { name: tool } = definition;
    return this.#serving(definition, (context, args) => this.#take(context, { tool, args, step: plan(context, args) }));
  }

  /** `ahead` may give a step that ends in a request, which is then put to the human at once. */
  confirmTool<Schema extends z.ZodObject>(
    input: Schema,
    more?: { readonly description: string; ahead(context: ToolContext, args: z.output<Schema>): Step | undefined },
  ): Tool {
    const description = joinSentences(
      "After a needs_approval result: ask a human and wait. If they approve, the held call runs once and you get its result.",
      "needs_approval again means no answer yet, and you may call again. Only a human can approve.",
      more?.description,
    );
    return this.#serving({ name: CONFIRM, description: description ?? "", input }, async (context, args) => {
      const { approval_id = "", justification, wait_ms } = args as Partial<ConfirmArguments>;
      const step = more?.ahead(context, args);
      if (!step) return this.#confirm(context, { approval_id, justification, wait_ms });
      const result = await step.parts.act(context.call);
      const answer = await this.#answer(context, { tool: CONFIRM, args, step }, result);
      if (!answer.isHeld || !result.approval_id) return answer;
      return this.#confirm(context, { approval_id: result.approval_id, justification, wait_ms });
    });
  }

  #serving<Schema extends z.ZodObject>(
    { name, description, isReadOnly, input }: Omit<Definition<Schema>, "plan">,
    handle: (context: ToolContext, args: z.output<Schema>) => Promise<ToolAnswer>,
  ): Tool {
    const { nestedIn } = this.options;
    let schema: ListedTool["inputSchema"] | undefined;
    const flatSchema = (): ListedTool["inputSchema"] => (schema ??= inputSchemaOf(input));
    return {
      name,
      listing() {
        const flat = flatSchema();
        const { required: _required, ...either } = flat;
        const nested = nestedIn && { ...either, properties: { ...flat.properties, [nestedIn]: flat } };
        const annotations = isReadOnly ? { readOnlyHint: true } : undefined;
        return { name, description, annotations, inputSchema: (nested || flat) as ListedTool["inputSchema"] };
      },
      call: async (context, given) => {
        const args = coerceArguments(given, flatSchema(), nestedIn);
        try {
          return await handle(context, checkedArguments(name, input, args));
        } catch (error) {
          if (!(error instanceof GateError)) throw error;
          return this.options.failure(this.#render(await context.gateway.refuse(context.call, error)), name, args);
        }
      },
    };
  }

  async #confirm(context: ToolContext, args: ConfirmArguments): Promise<ToolAnswer> {
    const { gateway, call, dialog } = context;
    const underway = this.#holds.get(call.client)?.get(args.approval_id);
    const { afterwards, in_advance } = underway?.step.parts ?? {};
    const result = await gateway.confirm(call, { ...args, afterwards, in_advance }, dialog());
    // The request's own faults are this tool's to report.
    const isUnknown = result.code === "not_found";
    if (underway && !isUnknown)
      return this.#answer({ ...context, call: { ...call, tool: underway.tool } }, underway, result);
    // Another connection made the call, so its shape is not known.
    const shape = (): Value => ({ ...(this.options.hasSuccess && { success: true }), ...this.#render(result) });
    const step = new Step({ act: async () => result, shape, notice: () => undefined });
    return this.#answer(context, { tool: CONFIRM, args: {}, step }, result);
  }

  async #take(context: ToolContext, underway: CallInProgress): Promise<ToolAnswer> {
    return this.#answer(context, underway, await underway.step.parts.act(context.call));
  }

  async #answer(context: ToolContext, underway: CallInProgress, result: Result): Promise<ToolAnswer> {
    const { tool, args, step } = underway;
    const { status, approval_id } = result;
    if (status === "error") return this.options.failure(this.#render(result), tool, args);
    if (status === "needs_approval" || status === "denied") {
      const isHeld = status === "needs_approval";
      if (isHeld && approval_id) this.#remember(context.call.client, approval_id, underway);
      const own = { ...(this.options.hasSuccess && { success: false }), ...step.parts.stopped?.(result) };
      return { value: { ...own, ...this.#render(result) }, isError: !isHeld, isHeld };
    }
    const value = step.parts.shape(result);
    if (value instanceof Step) return this.#take(context, { ...underway, step: value });
    const text = joinMessages(
      result.message,
      step.parts.notice ? step.parts.notice(result) : result.hint,
      result.warning,
    );
    const notice = renderMessage(text, this.#vocabulary);
    const hasFields = typeof value === "object" && !Array.isArray(value);
    return hasFields ? { value: { ...value, notice }, isError: false } : { value, notice, isError: false };
  }

  #remember(client: Client, approvalId: string, underway: CallInProgress): void {
    const holds = this.#holds.get(client) ?? new Map<string, CallInProgress>();
    this.#holds.set(client, holds.set(approvalId, underway));
    const [oldest] = holds.keys();
    if (oldest && holds.size > HOLDS_KEPT) holds.delete(oldest);
  }

  #render(result: Result): RenderedResult {
    return renderResult(result, this.#vocabulary);
  }
}
