import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { APIS } from "./model-apis.js";

export const LAST_WORDS = "The script is finished.";

/**
 * A model on loopback that follows a script. A step is a text, which ends the turn, a tool call `{ name, input }`, or a
 * function that is given the results so far and returns either.
 */
export async function mockModel() {
  let steps = [];
  let awaited;
  let calls = 0;
  const model = {
    /** Every request: `{ url, headers, body }`. */
    requests: [],
    /** The tools that were last offered. */
    tools: [],
    /** What the client sent back for each call, under its step's key. */
    results: {},
    /** Replaces the script, which is an array or an object of steps. */
    follow(script) {
      steps = Object.entries(script);
      awaited = undefined;
      Object.assign(model, { requests: [], tools: [], results: {} });
    },
  };

  async function replyTo(api, body) {
    const tools = api.tools(body);
    // Clients also ask for titles and summaries, with no tools.
    if (tools.length === 0) return "Scripted";
    if (awaited) {
      const result = api.results(body).findLast(([id]) => id?.endsWith(awaited.id));
      if (!result) return "Scripted";
      model.results[awaited.key] = result[1];
      if (process.env.CLIENTS_VERBOSE) console.log(`<- ${awaited.key}: ${result[1]}`);
      awaited = undefined;
    }
    model.tools = tools;
    const [key, step] = steps.shift() ?? ["", LAST_WORDS];
    const reply = typeof step === "function" ? await step(model.results) : step;
    if (typeof reply === "string") return reply;
    awaited = { key, id: `call_${++calls}` };
    return { id: awaited.id, ...reply };
  }

  const server = createServer(async (request, response) => {
    const { url, headers } = request;
    try {
      const body = await text(request);
      model.requests.push({ url, headers, body });
      const api = APIS.find(({ path }) => path.test(url));
      if (!api) return response.writeHead(404).end("{}");
      const asked = JSON.parse(body);
      const events = api.events(await replyTo(api, asked), asked);
      if (url.includes(":generateContent")) return response.end(JSON.stringify(events[0]));
      response.writeHead(200, { "content-type": "text/event-stream" });
      for (const event of events)
        response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
      response.end();
    } catch (error) {
      response.writeHead(400).end(JSON.stringify({ error: { message: `The script failed: ${error.message}` } }));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  return Object.assign(model, { url, close: () => server.close().closeAllConnections() });
}
