import type { Tool as ListedTool } from "@modelcontextprotocol/server";
import type { z } from "zod";
import {
  Advice,
  ASK_FOR_UNDO,
  joinMessages,
  type Message,
  NAME,
  renderMessage,
  type Vocabulary,
} from "../../../common/advice.js";
import { GateError } from "../../../common/errors.js";
import type { Client } from "../../../gateway/client.js";
import type { ConfirmArguments } from "../../../gateway/human/confirm-tool.js";
import type { TerminalDetails } from "../../../gateway/registry/terminal-details.js";
import { type RenderedResult, type Result, renderResult } from "../../../gateway/result.js";
import type { Tool, ToolAnswer, ToolArguments, ToolContext, Toolset } from "../../tool.js";
import { checkedArguments, inputSchemaOf } from "../../tool.js";
import { CONFIRM, CONFIRM_DESCRIPTION, confirmInput, HELD_CALLS } from "../confirm.js";
import { coerceArguments } from "./coerce-arguments.js";
import { NO_NOTICE } from "./conversions.js";
import { Step } from "./step.js";

/** What a tool may use besides its steps. None of it counts as a call, or exposes output. */
export interface PlanContext {
  readonly client: Client;
  /** Throws if the client has no such terminal. */
  details(terminal: string): TerminalDetails;
  /** Oldest first. */
  ownTerminals(project?: string): TerminalDetails[];
  relabel(terminal: string, label: string): void;
}

interface AdapterOptions {
  /** `sendKey` and `signal` default to `send`. */
  readonly vocabulary: Vocabulary;
  /** Arguments may also be nested in an argument of this name. */
  readonly nestedIn?: string;
  /** Results have `success`. */
  readonly hasSuccess?: boolean;
  failure(error: RenderedResult, tool: string, args: ToolArguments): Pick<ToolAnswer, "value" | "isError">;
}

export interface CompatDefinition<Schema extends z.ZodObject> {
  readonly name: string;
  readonly description: string;
  readonly isReadOnly?: boolean;
  readonly input: Schema;
  /** May throw GateError. */
  plan(args: z.output<Schema>, context: PlanContext): Step;
}

interface CallInProgress {
  readonly tool: string;
  readonly args: ToolArguments;
  readonly step: Step;
  /** What its earlier steps have reported, since each hint is given only once. */
  readonly change?: string | undefined;
  readonly undoHint?: Message | undefined;
}

/** More than can be open or remembered in the approval queue. */
const MAX_REMEMBERED_HOLDS = 1000;
const SHARED_VOCABULARY: Vocabulary = {
  waitFor: "The pattern",
  wholeCommand: "whole command at a shell's prompt",
  undoChange: ASK_FOR_UNDO,
};

const undoHintIn = (hint: Message | undefined): Advice | undefined =>
  hint instanceof Advice && hint.mentions(NAME.undoChange) ? hint.about(NAME.undoChange) : undefined;

const planContextOf = ({ gateway, call }: ToolContext): PlanContext => ({
  client: call.client,
  details: (terminal) => gateway.details(call, terminal),
  ownTerminals: (project) => gateway.detailsOfAll(call, project),
  relabel: (terminal, label) => gateway.relabel(call, terminal, label),
});

/** What the compatible toolsets have in common: lenient arguments, held calls, errors and hints. */
export class Adapter {
  readonly #holds = new WeakMap<Client, Map<string, CallInProgress>>();
  readonly #vocabulary: Vocabulary;

  constructor(private readonly options: AdapterOptions) {
    const { send } = options.vocabulary;
    this.#vocabulary = { ...SHARED_VOCABULARY, sendKey: send, signal: send, ...options.vocabulary };
  }

  tool<Schema extends z.ZodObject>({ plan, ...definition }: CompatDefinition<Schema>): Tool {
    return this.#define(definition, (context, args) =>
      this.#run(context, { tool: definition.name, args, step: plan(args, planContextOf(context)) }),
    );
  }

  toolset(introduction: string, tools: readonly Tool[], confirm: Tool = this.confirmTool(confirmInput)): Toolset {
    return { instructions: `${introduction} ${HELD_CALLS}`, tools: [...tools, confirm], vocabulary: this.#vocabulary };
  }

  /** `ahead` may return a step that creates a request, which the same call then waits for. */
  confirmTool<Schema extends z.ZodObject>(
    input: Schema,
    more?: { readonly description: string; ahead(args: z.output<Schema>): Step | undefined },
  ): Tool {
    const description = more ? `${CONFIRM_DESCRIPTION} ${more.description}` : CONFIRM_DESCRIPTION;
    return this.#define({ name: CONFIRM, description, input }, async (context, args) => {
      const { approval_id = "", justification, wait_ms } = args as Partial<ConfirmArguments>;
      const step = more?.ahead(args);
      if (!step) return this.#confirm(context, { approval_id, justification, wait_ms });
      const result = await step.act(context.gateway, context.call);
      const answer = await this.#answer(context, { tool: CONFIRM, args, step }, result);
      if (!answer.isHeld || !result.approval_id) return answer;
      return this.#confirm(context, { approval_id: result.approval_id, justification, wait_ms });
    });
  }

  #define<Schema extends z.ZodObject>(
    { name, description, isReadOnly, input }: Omit<CompatDefinition<Schema>, "plan">,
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
    const inProgress = this.#holds.get(call.client)?.get(args.approval_id);
    const { afterwards = inProgress?.step.wait, in_advance } = inProgress?.step.options ?? {};
    const result = await gateway.confirm(call, { ...args, afterwards, in_advance }, dialog());
    // An unknown request is this tool's own error.
    if (inProgress && result.code !== "not_found")
      return this.#answer({ ...context, call: { ...call, tool: inProgress.tool } }, inProgress, result);
    // Another connection made the call, so its shape is not known.
    const shape = (): object => ({ ...(this.options.hasSuccess && { success: true }), ...this.#render(result) });
    const step = new Step(async () => result, shape, NO_NOTICE);
    return this.#answer(context, { tool: CONFIRM, args: {}, step }, result);
  }

  async #run(context: ToolContext, inProgress: CallInProgress): Promise<ToolAnswer> {
    return this.#answer(context, inProgress, await inProgress.step.act(context.gateway, context.call));
  }

  async #answer(context: ToolContext, inProgress: CallInProgress, result: Result): Promise<ToolAnswer> {
    const { tool, args, step } = inProgress;
    const { status, approval_id } = result;
    if (status === "error") return this.options.failure(this.#render(result), tool, args);
    if (status === "needs_approval" || status === "denied") {
      const isHeld = status === "needs_approval";
      if (isHeld && approval_id) this.#remember(context.call.client, approval_id, inProgress);
      const fields = { ...(this.options.hasSuccess && { success: false }), ...step.options.stopped?.(result) };
      return { value: { ...fields, ...this.#render(result) }, isError: !isHeld, isHeld };
    }
    const value = step.shape(result);
    const change = result.change ?? inProgress.change;
    const hint = step.options.notice ? step.options.notice(result) : result.hint;
    const isLast = !(value instanceof Step);
    const undoHint = joinMessages(inProgress.undoHint, !(isLast && undoHintIn(hint)) && undoHintIn(result.hint));
    if (!isLast) return this.#run(context, { ...inProgress, step: value, change, undoHint });
    const notice = renderMessage(joinMessages(result.message, hint, undoHint, result.warning), this.#vocabulary);
    const hasFields = typeof value === "object" && !Array.isArray(value);
    return hasFields ? { value: { ...value, change, notice }, isError: false } : { value, notice, isError: false };
  }

  #remember(client: Client, approvalId: string, inProgress: CallInProgress): void {
    const holds = this.#holds.get(client) ?? new Map<string, CallInProgress>();
    this.#holds.set(client, holds.set(approvalId, inProgress));
    const [oldest] = holds.keys();
    if (oldest && holds.size > MAX_REMEMBERED_HOLDS) holds.delete(oldest);
  }

  #render(result: Result): RenderedResult {
    return renderResult(result, this.#vocabulary);
  }
}
