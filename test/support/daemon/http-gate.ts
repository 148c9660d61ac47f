import { once } from "node:events";
import { existsSync } from "node:fs";
import { request as plainRequest } from "node:http";
import { request as secureRequest } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import {
  Client as CurrentClient,
  StreamableHTTPClientTransport as CurrentTransport,
} from "@modelcontextprotocol/client";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { onCleanup } from "../cleanup.js";
import { scratchFolder, writeFiles } from "../scratch.js";
import { humanSocketIn } from "./operator.js";
import { site, transcript } from "./site.js";

export const LISTEN = '[http]\nlisten = "127.0.0.1:0"\n';
export const MODERN = "2.x at 2026-07-28";
export const SOON = { timeout: 15_000, interval: 50 };

export async function connectTo(url, token, { sdk = "1.x", onDialog, fetch } = {}) {
  const [info, isOlder] = [{ name: "test", version: "1.0.0" }, sdk === "1.x"];
  const capabilities = onDialog ? { elicitation: { form: {} } } : {};
  const versionNegotiation = sdk === MODERN ? { mode: { pin: "2026-07-28" } } : undefined;
  const client = new (isOlder ? OlderClient : CurrentClient)(info, { capabilities, versionNegotiation });
  if (onDialog)
    client.setRequestHandler(isOlder ? ElicitRequestSchema : "elicitation/create", ({ params }) => onDialog(params));
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  const transport = new (isOlder ? OlderTransport : CurrentTransport)(new URL(url), { requestInit, fetch });
  onCleanup(() => client.close());
  await client.connect(transport);
  async function call(name, args = {}, options = {}) {
    const params = { name, arguments: args };
    return (await (isOlder ? client.callTool(params, undefined, options) : client.callTool(params, options)))
      .structuredContent;
  }
  return {
    client,
    transport,
    call,
    run: (command, more, options) => call("terminal_run", { command, ...more }, options),
    confirm: ({ approval_id }, more, options) => call("confirm_dangerous_command", { approval_id, ...more }, options),
  };
}

export const initialize = {
  jsonrpc: "2.0",
  id: 0,
  method: "initialize",
  params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "test", version: "1" } },
};

/** Sends a request exactly as given, where `fetch` would correct it. Resolves when the response's headers arrive. */
export async function openRequest(url, { token, body, headers, method = body ? "POST" : "GET", ...options } = {}) {
  const sent = (url.startsWith("https") ? secureRequest : plainRequest)(url, {
    method,
    ...options,
    headers: {
      Accept: "application/json, text/event-stream",
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
      ...headers,
    },
  });
  sent.on("error", () => {}).end(typeof body === "object" ? JSON.stringify(body) : body);
  const [response] = await once(sent, "response");
  return response.on("error", () => {});
}

export async function httpRequest(url, options) {
  const response = await openRequest(url, options);
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

/** A site whose daemon serves HTTP on a port of its choosing. `policy` follows the table `[http]`. */
export async function httpGate({ level = "low", policy = "", ...options } = {}) {
  const here = site({ policy: `level = "${level}"\n${LISTEN}${policy}`, ...options });
  const log = transcript();
  here.start(["serve"]).stderr.on("data", log.add);
  const [, url] = await log.next(/"url":"([^"]+)"/);
  const operate = humanSocketIn(join(here.gate, "run"));
  const token = (name, role = "agent", fields = {}) =>
    operate("token-create", { name, role, folder: here.workspace, lifeMs: 3_600_000, ...fields });
  let projects = 0;

  /** A workspace and an agent's token for one test of a shared gate. The token is revoked when the test ends. */
  async function project(files = {}) {
    const [name, workspace] = [`project-${++projects}`, scratchFolder()];
    writeFiles(workspace, files);
    const text = await token(name, "agent", { workspace });
    onCleanup(() => operate("token-revoke", { name }));
    return {
      token: text,
      subject: `token/${name}`,
      workspace,
      has: (path) => existsSync(join(workspace, path)),
      agent: (more) => connectTo(url, text, more),
    };
  }
  return {
    ...here,
    url,
    log,
    operate,
    token,
    project,
    at: (path) => new URL(path, url).href,
    agent: (text, more) => connectTo(url, text, more),
    statusFor: async (text) => (await httpRequest(url, { token: text, body: initialize })).status,
    access: (state) => here.records().filter((record) => record.type === "access" && record.state === state),
  };
}
