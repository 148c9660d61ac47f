import {
  acceptedContent,
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type ElicitRequestFormParams,
  type InputRequiredResult,
  inputRequired,
  type Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { z } from "zod";
import { ellipsize } from "../common/text/format.js";
import { MAX_TIMER_MS } from "../common/timers.js";
import type { ClientDialog, DialogQuestion, DialogReply } from "../gateway/human/confirm-tool.js";

const ANSWER_KEY = "approval";
const MAX_NOTE_CHARS = 2000;

const answerSchema = z.object({
  decision: z.enum(["approve", "deny"]),
  scope: z.string().nullish(),
  note: z.string().nullish(),
});

function formOf({ text, scopes }: DialogQuestion): ElicitRequestFormParams {
  const [first] = scopes;
  const title = `Scope of an approval (default: ${first})`;
  return {
    mode: "form",
    message: text,
    requestedSchema: {
      type: "object",
      properties: {
        // No default, and `deny` first: a client that fills in forms by itself must not produce an approval.
        decision: { type: "string", title: "Decision", enum: ["deny", "approve"] },
        ...(first && { scope: { type: "string", title, enum: [...scopes], default: first } }),
        note: { type: "string", title: "Note for the agent" },
      },
      required: ["decision"],
    },
  };
}

function replyOf(token: string, content: unknown): DialogReply {
  const { decision, scope, note } = answerSchema.safeParse(content).data ?? {};
  return { token, decision, scope: scope ?? undefined, note: note ? ellipsize(note, MAX_NOTE_CHARS) : undefined };
}

export function supportsForms(capabilities: ClientCapabilities | undefined): boolean {
  const elicitation = capabilities?.elicitation;
  return elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
}

/**
 * Before revision 2026-07-28 the server sends a request of its own. The SDK's shim would block the tool call until the
 * dialog closes; this way the call honours its `wait_ms`, and an answer in the CLI closes the dialog.
 */
export function pushedDialog(server: Server): ClientDialog | undefined {
  if (!supportsForms(server.getClientCapabilities())) return undefined;
  return {
    async ask(question) {
      const options = { signal: question.signal, timeout: MAX_TIMER_MS };
      const request = { method: "elicitation/create", params: formOf(question) } as const;
      const result = await server.request(request, options).catch(() => undefined);
      return replyOf(question.token, result?.action === "accept" ? result.content : undefined);
    },
  };
}

/** Since that revision the question is the call's result, and the client repeats the call with the reply. */
export function returnedDialog(
  { mcpReq }: ServerContext,
  returnInstead: (result: InputRequiredResult) => void,
): ClientDialog | undefined {
  const envelope: Record<string, unknown> = mcpReq.envelope ?? {};
  if (!supportsForms(envelope[CLIENT_CAPABILITIES_META_KEY] as ClientCapabilities | undefined)) return undefined;
  const token = mcpReq.requestState();
  const responses = mcpReq.inputResponses;
  const isDeclined = Object(responses?.[ANSWER_KEY]).action === "decline";
  return {
    reply:
      typeof token === "string" ? { ...replyOf(token, acceptedContent(responses, ANSWER_KEY)), isDeclined } : undefined,
    ask(question) {
      const inputRequests = { [ANSWER_KEY]: inputRequired.elicit(formOf(question)) };
      returnInstead(inputRequired({ inputRequests, requestState: question.token }));
      return undefined;
    },
  };
}
