// The daemon's peers on loopback. They run in the private host's network, where the fixture's ports are always free.
import { createHash } from "node:crypto";
import { on, once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { WebSocket } from "ws";

const PEERS = {
  collect() {
    createServer(async (request, response) => {
      process.stdout.write(await text(request).catch(() => ""), () => response.writeHead(204).end());
    }).listen(8700, "127.0.0.1");
  },

  async run(token, command) {
    const client = new Client({ name: "test", version: "1.0.0" });
    const requestInit = { headers: { Authorization: `Bearer ${token}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL("http://127.0.0.1:8765/mcp"), { requestInit }));
    const { structuredContent } = await client.callTool({ name: "terminal_run", arguments: { command } });
    await client.close();
    return structuredContent;
  },

  async signIn(link) {
    const [{ origin }, secret] = [new URL(link), link.trim().split("#code=")[1]];
    const socket = new WebSocket(`${origin.replace("http", "ws")}/socket`, { origin });
    await once(socket, "open");
    socket.send(JSON.stringify({ hash: createHash("sha256").update(secret).digest("hex"), nonce: "1" }));
    for await (const [data] of on(socket, "message")) {
      const message = JSON.parse(data);
      if (message.proof) socket.send(JSON.stringify({ secret }));
      if (message.event !== "welcome") continue;
      socket.close();
      return message;
    }
  },
};

const [name, ...args] = process.argv.slice(2);
const result = await PEERS[name](...args);
if (result) console.log(JSON.stringify(result));
