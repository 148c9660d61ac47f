import type { Duplex } from "node:stream";
import {
  type CallToolResult,
  type InputRequiredResult,
  ProtocolError,
  ProtocolErrorCode,
  Server,
} from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import type { GateError } from "../common/errors.js";
import { VERSION } from "../common/package-info.js";
import { ellipsize, joinSentences } from "../common/text/format.js";
import type { Client } from "../gateway/client.js";
import type { Gateway } from "../gateway/gateway.js";
import type { ClientDialog } from "../gateway/human/confirm-tool.js";
import type { Call } from "../gateway/pipeline/plan.js";
import { RELAYED, type RenderedResult, renderResult } from "../gateway/result.js";
import { pushedDialog, returnedDialog } from "./dialog.js";
import { exchange } from "./exchange.js";
import type { ToolAnswer, Toolset } from "./tool.js";
import {
  listChangeNotifier,
  relayedResult,
  serveResourcesAndPrompts,
  UPSTREAM_CAPABILITIES,
} from "./upstream-handlers.js";

const PRIVATE_TMP =
  "In local terminals /tmp is private: your other tools see a different /tmp, so pass files through the workspace.";

/** Only bubblewrap can mount a private /tmp, and it never hides the workspace. */
const hasPrivateTmp = ({ enforcement, workspace }: Client): boolean =>
  enforcement.sandbox?.kind === "bubblewrap" && workspace !== "/tmp";

function toolResult({ value, notice, isError }: ToolAnswer): CallToolResult {
  const result = value as RenderedResult;
  const reply = result[RELAYED];
  if (reply) return relayedResult(reply, joinSentences(result.hint, result.warning));
  const texts = [typeof value === "string" ? value : JSON.stringify(value), ...(notice ? [notice] : [])];
  const content = texts.map((text) => ({ type: "text", text }) as const);
  if (typeof value === "string" || Array.isArray(value)) return { content, isError };
  // The SDK rejects symbol keys, such as the `CAUSE` of an error result.
  return { content, structuredContent: Object.fromEntries(Object.entries(value)), isError };
}

/**
 * If a tool declares an output schema, clients reject a result that does not match it, unless it is an error. So for
 * such a tool, ptygate's own holds and denials are text-only errors.
 */
function upstreamResult(gateway: Gateway, call: Call, value: RenderedResult): CallToolResult {
  const result = toolResult({ value, isError: value.status !== "needs_approval" });
  if (value[RELAYED] || !gateway.upstreamLists.hasOutputSchema(call)) return result;
  return { content: result.content, isError: true };
}

/** With `refusal`, a call to an upstream server's tool fails with that error instead of being sent. */
export function createServer(
  gateway: Gateway,
  client: Client,
  toolset: Toolset,
  era: "legacy" | "modern",
  refusal?: GateError,
): Server {
  const { tools, vocabulary } = toolset;
  const instructions = joinSentences(toolset.instructions, hasPrivateTmp(client) && PRIVATE_TMP);
  const hasUpstreams = client.policy.upstreams.length > 0;
  const capabilities = hasUpstreams ? UPSTREAM_CAPABILITIES : { tools: {} };
  const server = new Server({ name: "ptygate", version: VERSION }, { capabilities, instructions });
  const exchangeContext = { server, client, era };
  const watch = listChangeNotifier(server, gateway, client);
  if (hasUpstreams) serveResourcesAndPrompts(exchangeContext, gateway, watch, vocabulary);
  server.setRequestHandler("tools/list", async () => {
    const proxied = await gateway.upstreamLists.tools(client);
    watch();
    return { tools: [...tools.map((tool) => tool.listing()), ...proxied] };
  });
  server.setRequestHandler("tools/call", ({ params: { name, arguments: args = {} } }, context) => {
    const upstream = gateway.upstreamFor(client, name);
    if (upstream) {
      return exchange(exchangeContext, context, false, async (signal, peer) => {
        const call = { client, tool: name, signal, peer };
        const value = refusal ? gateway.refuse(call, refusal) : gateway.callUpstream(call, upstream, args);
        return upstreamResult(gateway, call, renderResult(await value, vocabulary));
      });
    }
    const tool = tools.find((one) => one.name === name);
    if (!tool) {
      const names = [...tools.map((one) => one.name), ...client.policy.upstreams.map((one) => `${one.name}__…`)];
      const message = `There is no tool "${ellipsize(name, 80)}". The tools are: ${names.join(", ")}.`;
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, message);
    }
    let question: InputRequiredResult | undefined;
    const returnInstead = (result: InputRequiredResult): void => {
      question = result;
    };
    const dialog = (): ClientDialog | undefined =>
      era === "modern" ? returnedDialog(context, returnInstead) : pushedDialog(server);
    return exchange(exchangeContext, context, true, async (signal, peer) => {
      const answer = await tool.call({ gateway, call: { client, tool: name, signal, peer }, dialog }, args);
      return question && answer.isHeld ? question : toolResult(answer);
    });
  });
  return server;
}

/** Serves one client over a stream of JSON lines, in whichever revision of MCP it speaks, until the stream ends. */
export function serveStream(
  stream: Duplex,
  { gateway, client, toolset }: { gateway: Gateway; client: Client; toolset: Toolset },
  onerror: (error: Error) => void,
): void {
  const transport = new StdioServerTransport(stream, stream);
  serveStdio(({ era }) => createServer(gateway, client, toolset, era), { transport, onerror });
}
