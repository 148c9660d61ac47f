import type { Duplex } from "node:stream";
import {
  type CallToolResult,
  type InputRequiredResult,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import { VERSION } from "../common/package-info.js";
import { shortened } from "../common/wording.js";
import type { Client } from "../gateway/client.js";
import type { Dialog } from "../gateway/confirming.js";
import type { Gateway } from "../gateway/gateway.js";
import { pushedDialog, returnedDialog } from "./dialog.js";
import type { Answer, Toolset } from "./tool.js";

/** Well within any client's timeout, which many restart on each notification. */
const PROGRESS_EVERY_MS = 1000;

function toolResult({ value, notice, isError }: Answer): CallToolResult {
  const texts = [typeof value === "string" ? value : JSON.stringify(value), ...(notice ? [notice] : [])];
  const content = texts.map((text) => ({ type: "text", text }) as const);
  if (typeof value === "string" || Array.isArray(value)) return { content, isError };
  return { content, structuredContent: value, isError };
}

function reportProgress({ mcpReq }: ServerContext): NodeJS.Timeout | undefined {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  let progress = 0;
  return setInterval(() => {
    progress += PROGRESS_EVERY_MS / 1000;
    const params = { progressToken, progress, message: `Still waiting after ${progress} s.` };
    // It fails only when the client has gone, which ends the wait too.
    mcpReq.notify({ method: "notifications/progress", params }).catch(() => undefined);
  }, PROGRESS_EVERY_MS);
}

export function createServer(gateway: Gateway, client: Client, toolset: Toolset, era: "legacy" | "modern"): Server {
  const { instructions, tools } = toolset;
  const server = new Server({ name: "ptygate", version: VERSION }, { capabilities: { tools: {} }, instructions });
  server.setRequestHandler("tools/list", () => ({ tools: tools.map((tool) => tool.listing()) }));
  server.setRequestHandler("tools/call", async ({ params }, context) => {
    const tool = tools.find(({ name }) => name === params.name);
    if (!tool) {
      const names = tools.map(({ name }) => name).join(", ");
      const message = `There is no tool "${shortened(params.name, 80)}". The tools are: ${names}.`;
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, message);
    }
    let question: InputRequiredResult | undefined;
    const returnInstead = (result: InputRequiredResult): void => {
      question = result;
    };
    const dialog = (): Dialog | undefined =>
      era === "modern" ? returnedDialog(context, returnInstead) : pushedDialog(server);
    const call = { client, tool: tool.name, signal: context.mcpReq.signal };
    const progress = reportProgress(context);
    try {
      const answer = await tool.call({ gateway, call, dialog }, params.arguments ?? {});
      return question && answer.isHeld ? question : toolResult(answer);
    } finally {
      clearInterval(progress);
    }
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
