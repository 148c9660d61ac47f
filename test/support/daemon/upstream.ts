import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { stringify } from "smol-toml";
import { vi } from "vitest";
import { onCleanup } from "../cleanup.js";
import { writeFiles } from "../scratch.js";
import { operatorOf } from "./operator.js";
import { project } from "./projects.js";
import { ROOT, site } from "./site.js";

export const official = (name) => join(ROOT, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);
export const MOCK = join(import.meta.dirname, "../../upstream/mock-server.js");

export const stdio = (script, ...args) => ({ command: process.execPath, args: [script, ...args] });

export const rule = (decision, tool, more = {}) => ({
  id: `test.${decision}`,
  decision,
  tool,
  reason: "Because.",
  ...more,
});

/** Serves `listener` on loopback until the test ends. */
export async function listening(listener) {
  const http = createServer(listener);
  await once(http.listen(0, "127.0.0.1"), "listening");
  onCleanup(() => http.close().closeAllConnections());
  return { http, url: `http://127.0.0.1:${http.address().port}/mcp` };
}

/** Puts a stdio server behind Streamable HTTP, one process for each session. `intercept` may answer instead. */
export async function overHttp(server, { cwd, intercept } = {}) {
  const sessions = new Map();
  const { url } = await listening(async (request, response) => {
    if (await intercept?.(request, response, sessions)) return;
    const id = request.headers["mcp-session-id"];
    if (id) return sessions.get(id)?.handleRequest(request, response) ?? response.writeHead(404).end();
    const inner = new StdioClientTransport({ ...server, cwd, stderr: "ignore" });
    const outer = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (session) => sessions.set(session, outer),
    });
    let latest;
    outer.onmessage = (message) => {
      if (message.method === "tools/call") latest = message.id;
      inner.send(message).catch(() => {});
    };
    inner.onmessage = (message) => {
      const isOfCall = message.method && !message.method.endsWith("list_changed");
      outer.send(message, isOfCall ? { relatedRequestId: latest } : {}).catch(() => {});
    };
    inner.onclose = () => outer.close();
    stops.push(() => inner.close());
    await inner.start();
    await outer.handleRequest(request, response);
  });
  const stops = [];
  onCleanup(() => Promise.all(stops.map((stop) => stop())));
  return { url };
}

/** A site whose policy is given as an object, with helpers for tests of upstream servers. */
export function proxiedSite(policy, { mock = {}, open = site, files, ...options } = {}) {
  const base = open({ ...options, files: { "mock.json": JSON.stringify(mock), ...files } });
  const configure = (content) => writeFiles(base.gate, { "policy.d/test.toml": stringify(content) });
  if (policy) configure(policy);
  const log = join(base.workspace, "mock.log");
  const logged = () => (existsSync(log) ? readFileSync(log, "utf8").trim().split("\n").map(JSON.parse) : []);

  async function connect({ sdk = "1.x", ...more } = {}) {
    const agent = await base.connect({ sdk, ...more });
    const { client } = agent;
    const raw = (name, args = {}, request) =>
      sdk === "1.x"
        ? client.callTool({ name, arguments: args }, undefined, request)
        : client.callTool({ name, arguments: args }, request);
    const tools = async () => (await client.listTools()).tools.filter(({ name }) => name.includes("__"));
    return {
      ...agent,
      raw,
      tools,
      /** A listing waits only so long for a server on a busy machine, and a call waits until it has started. */
      started: (server) => raw(`${server}__none`),
      names: async () => (await tools()).map(({ name }) => name),
      json: async (...args) => JSON.parse((await raw(...args)).content[0].text),
      collect: ({ approval_id }, request) => raw("confirm_dangerous_command", { approval_id }, request),
      /** Resolves once it is listening, with a promise of the next notice. */
      async listen() {
        const changed = new Promise((resolve) =>
          client.setNotificationHandler(
            sdk === "1.x" ? ToolListChangedNotificationSchema : "notifications/tools/list_changed",
            resolve,
          ),
        );
        if (sdk.includes("2026")) await client.listen({ toolsListChanged: true });
        return { changed };
      },
    };
  }

  return {
    ...base,
    configure,
    connect,
    setMock: (content) => writeFiles(base.workspace, { "mock.json": JSON.stringify(content) }),
    /** How often the mock server started, was sent that method, or had that tool called. */
    count: (what) => logged().filter(({ method, name }) => (name ?? method) === what).length,
    ...operatorOf(base),
  };
}

/** Like `proxiedSite`, on the file's shared daemon. Its policy and pins are the daemon's, so these cases cannot be concurrent. */
export function proxiedProject(policy, { open = project, ...options } = {}) {
  let base;
  // Registered first, so that it runs after the case's clients have closed. A running server could still write pins.
  onCleanup(async () => {
    const { call } = operatorOf(base);
    const isConnected = async () =>
      (await call({ op: "status" })).clients.some(({ workspace }) => workspace === base.workspace);
    await vi.waitUntil(async () => !(await isConnected()), { timeout: 30_000, interval: 5 });
    for (const path of ["policy.d", "upstreams"])
      rmSync(join(base.gate, path), { recursive: true, force: true, maxRetries: 5 });
  });
  function withOwnCli(given) {
    base = open(given);
    const cli = (args) => base.cli(args, { cwd: base.workspace, env: base.env });
    return { ...base, cli, json: async (...args) => JSON.parse((await cli([...args, "--json"])).stdout) };
  }
  return proxiedSite(policy, { ...options, open: withOwnCli });
}
