// Serves the resources, prompts and replies of proxied upstream servers.
import {
  type CallToolResult,
  type GetPromptResult,
  ProtocolError,
  ProtocolErrorCode,
  type ReadResourceResult,
  type Server,
} from "@modelcontextprotocol/server";
import type { Vocabulary } from "../common/advice.js";
import { joinSentences } from "../common/text/format.js";
import type { Client } from "../gateway/client.js";
import type { Gateway } from "../gateway/gateway.js";
import { RELAYED, type Result, renderResult } from "../gateway/result.js";
import { type ExchangeContext, exchange } from "./exchange.js";

type Reply = NonNullable<Result[typeof RELAYED]>;

export const UPSTREAM_CAPABILITIES = {
  tools: { listChanged: true },
  resources: { listChanged: true },
  prompts: { listChanged: true },
};

const errorOf = ({ code, message, data }: Extract<Reply, { kind: "error" }>["value"]): ProtocolError =>
  new ProtocolError(code, message, data);

/** A server's reply as a tool's result. A resource or prompt comes this way once a human has approved it. */
export function relayedResult(reply: Reply, notice: string | undefined): CallToolResult {
  if (reply.kind === "error") throw errorOf(reply.value);
  const result: CallToolResult =
    reply.kind === "tool"
      ? reply.value
      : reply.kind === "resource"
        ? { content: reply.value.contents.map((resource) => ({ type: "resource", resource })) }
        : { content: reply.value.messages.map(({ content }) => content) };
  return notice ? { ...result, content: [...result.content, { type: "text", text: notice }] } : result;
}

/** Resources and prompts have no error result, so a hold or a denial is a protocol error with the usual fields as data. */
function relayedValue<Value>(result: Result, vocabulary: Vocabulary | undefined): Value {
  const reply = result[RELAYED];
  if (reply?.kind === "error") throw errorOf(reply.value);
  if (reply) return reply.value as Value;
  const data = renderResult(result, vocabulary);
  const { status, code, reason, message, hint } = data;
  const text = joinSentences(`${status}:`, reason, message ?? hint) ?? status;
  const errorCode = code === "not_found" ? ProtocolErrorCode.InvalidParams : ProtocolErrorCode.InternalError;
  throw new ProtocolError(errorCode, text, data);
}

/** Returns a function to call at each listing. Only a connected client that has listed is notified of changes. */
export function listChangeNotifier(server: Server, gateway: Gateway, client: Client): () => void {
  let isWatching = false;
  return () => {
    const { transport } = server;
    if (isWatching || !transport || !server.getCapabilities().tools?.listChanged) return;
    isWatching = true;
    const unwatch = gateway.upstreams.watch(client, (list) => {
      server.notification({ method: `notifications/${list}/list_changed` }).catch(() => undefined);
    });
    const { onclose } = transport;
    transport.onclose = () => {
      unwatch();
      onclose?.();
    };
  };
}

export function serveResourcesAndPrompts(
  exchangeContext: ExchangeContext,
  gateway: Gateway,
  watch: () => void,
  vocabulary: Vocabulary | undefined,
): void {
  const { server, client } = exchangeContext;
  const lists = gateway.upstreamLists;
  const watched = <Value>(listing: Promise<Value>): Promise<Value> => listing.finally(watch);
  server.setRequestHandler("resources/list", async () => ({ resources: await watched(lists.resources(client)) }));
  server.setRequestHandler("resources/templates/list", async () => ({
    resourceTemplates: await watched(lists.templates(client)),
  }));
  server.setRequestHandler("prompts/list", async () => ({ prompts: await watched(lists.prompts(client)) }));
  server.setRequestHandler("resources/read", ({ params }, context) =>
    exchange(exchangeContext, context, false, async (signal, peer) =>
      relayedValue<ReadResourceResult>(await gateway.readResource({ client, signal, peer }, params.uri), vocabulary),
    ),
  );
  server.setRequestHandler("prompts/get", ({ params }, context) =>
    exchange(exchangeContext, context, false, async (signal, peer) =>
      relayedValue<GetPromptResult>(
        await gateway.getPrompt({ client, signal, peer }, params.name, params.arguments),
        vocabulary,
      ),
    ),
  );
}
