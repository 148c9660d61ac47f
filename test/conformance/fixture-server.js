// The tools, resources and prompts that the suite's scenarios call for. ptygate proxies them, so what is tested is how
// it passes them on.
import { setTimeout } from "node:timers/promises";
import { ResourceNotFoundError, Server } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const SILENCE = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

const text = (words) => ({ type: "text", text: words });
const image = { type: "image", data: PIXEL, mimeType: "image/png" };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Embedded." } });
const told = (answer) => [text(`The client said: ${JSON.stringify(answer)}`)];

const form =
  (properties) =>
  async (_args, { send }) => {
    const params = { message: "Fill this in.", requestedSchema: { type: "object", properties } };
    return told(await send({ method: "elicitation/create", params }));
  };

async function sample(_args, { send }) {
  const params = { messages: [{ role: "user", content: text("Say something.") }], maxTokens: 100 };
  return told(await send({ method: "sampling/createMessage", params }));
}

const string = { type: "string" };
const options = ["option1", "option2", "option3"];
const titled = options.map((title, at) => ({ const: `value${at + 1}`, title }));
const askName = form({ name: string });

const spareTools = ["spare_1", "spare_2", "spare_3", "spare_4"];

const TOOLS = {
  test_simple_text: () => [text("Some text.")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", data: SILENCE, mimeType: "audio/wav" }],
  test_embedded_resource: () => [embedded("test://embedded-resource")],
  test_multiple_content_types: () => [text("Three kinds."), image, embedded("test://mixed-content-resource")],
  test_error_handling: () => [text("It failed, as it should.")],
  async test_tool_with_progress(_args, { notify, _meta }) {
    for (const progress of _meta?.progressToken === undefined ? [] : [0, 50, 100]) {
      const params = { progressToken: _meta.progressToken, progress, total: 100 };
      await notify({ method: "notifications/progress", params });
      await setTimeout(50);
    }
    return [text("Done.")];
  },
  test_sampling: sample,
  test_elicitation: form({ username: string, email: string }),
  test_elicitation_sep1034_defaults: form({
    name: { ...string, default: "John Doe" },
    age: { type: "integer", default: 30 },
    score: { type: "number", default: 95.5 },
    status: { ...string, enum: ["active", "inactive", "pending"], default: "active" },
    verified: { type: "boolean", default: true },
  }),
  test_elicitation_sep1330_enums: form({
    untitledSingle: { ...string, enum: options },
    titledSingle: { ...string, oneOf: titled },
    legacyEnum: { ...string, enum: ["opt1", "opt2", "opt3"], enumNames: options },
    untitledMulti: { type: "array", items: { ...string, enum: options } },
    titledMulti: { type: "array", items: { anyOf: titled } },
  }),
  json_schema_2020_12_tool: () => [text("Taken.")],
  test_custom_headers: () => [text("Taken.")],
  test_logging_tool: () => [text("Nothing was logged.")],
  test_missing_capability: sample,
  test_streaming_elicitation: askName,
  test_input_required_result_elicitation: askName,
  test_input_required_result_sampling: sample,
  test_input_required_result_request_state: async (...call) => [
    text("state-ok"),
    ...(await form({ ok: { type: "boolean" } })(...call)),
  ],
  test_input_required_result_multi_round: async (...call) => [
    ...(await askName(...call)),
    ...(await form({ color: string })(...call)),
  ],
  test_input_required_result_tampered_state: askName,
  test_input_required_result_capabilities: sample,
  ...Object.fromEntries(spareTools.map((name) => [name, () => [text("Still here.")]])),
  test_trigger_tool_change() {
    // A tool that appeared would be withheld, and so change no list.
    delete TOOLS[spareTools.pop()];
    return server.sendToolListChanged().then(() => [text("Told.")]);
  },
  test_trigger_prompt_change: () => server.sendPromptListChanged().then(() => [text("Told.")]),
};

const SCHEMAS = {
  test_custom_headers: { type: "object", properties: { region: { ...string, "x-mcp-header": "Region" } } },
  json_schema_2020_12_tool: {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    type: "object",
    $defs: { address: { $anchor: "addressDef", type: "object", properties: { street: string, city: string } } },
    properties: { name: string, address: { $ref: "#/$defs/address" }, phone: string, email: string },
    allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
    if: { required: ["name"] },
    // biome-ignore lint/suspicious/noThenProperty: a keyword of JSON Schema
    then: { required: ["phone"] },
    else: { required: ["email"] },
    additionalProperties: false,
  },
};

const PROMPTS = {
  test_simple_prompt: () => [text("A prompt.")],
  test_prompt_with_arguments: ({ arg1, arg2 }) => [text(`With ${arg1} and ${arg2}.`)],
  test_prompt_with_embedded_resource: ({ resourceUri }) => [embedded(resourceUri)],
  test_prompt_with_image: () => [image],
  test_input_required_result_prompt: form({ context: string }),
};

const RESOURCES = {
  "test://static-text": { mimeType: "text/plain", text: "A resource." },
  "test://static-binary": { mimeType: "image/png", blob: PIXEL },
};

const listed = (table, more) =>
  Object.keys(table).map((name) => ({ name, description: `For ${name}.`, ...more?.(name) }));

const HANDLERS = {
  "tools/list": () => ({ tools: listed(TOOLS, (name) => ({ inputSchema: SCHEMAS[name] ?? { type: "object" } })) }),
  "tools/call": async ({ name, arguments: args }, request) => ({
    content: await TOOLS[name](args, request),
    isError: name === "test_error_handling",
  }),
  "prompts/list": () => ({ prompts: listed(PROMPTS) }),
  "prompts/get": async ({ name, arguments: args }, request) => ({
    messages: (await PROMPTS[name](args, request)).map((content) => ({ role: "user", content })),
  }),
  "resources/list": () => ({ resources: listed(RESOURCES, (uri) => ({ uri })) }),
  "resources/templates/list": () => ({
    resourceTemplates: [{ name: "data", uriTemplate: "test://template/{id}/data" }],
  }),
  "resources/read": ({ uri }) => {
    const found = uri.startsWith("test://template/") ? { text: `The data at ${uri}.` } : RESOURCES[uri];
    if (!found) throw new ResourceNotFoundError(uri);
    return { contents: [{ uri, ...found }] };
  },
};

const capabilities = { tools: { listChanged: true }, prompts: { listChanged: true }, resources: {} };
const server = new Server({ name: "fixture", version: "1.0.0" }, { capabilities });
for (const [method, handle] of Object.entries(HANDLERS)) {
  server.setRequestHandler(method, ({ params }, { mcpReq }) => handle(params, mcpReq));
}
await server.connect(new StdioServerTransport());
