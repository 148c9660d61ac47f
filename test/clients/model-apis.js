// The three streaming APIs, as far as the clients need them. A reply is a text, or a call: `{ id, name, input }`.

const textOf = (content) =>
  typeof content === "string" ? content : content.map((part) => part.text ?? JSON.stringify(part)).join("\n");

const anthropic = {
  path: /\/messages(\?|$)/,
  tools: (body) => body.tools ?? [],
  results: (body) =>
    body.messages
      .flatMap(({ content }) => content)
      .filter(({ type }) => type === "tool_result")
      .map(({ tool_use_id, content = "" }) => [tool_use_id, textOf(content)]),
  events(reply, { model }) {
    const isText = typeof reply === "string";
    const usage = { input_tokens: 1, output_tokens: 1 };
    const message = { id: `msg_${crypto.randomUUID()}`, type: "message", role: "assistant", model, content: [], usage };
    const [content_block, delta] = isText
      ? [
          { type: "text", text: "" },
          { type: "text_delta", text: reply },
        ]
      : [
          { ...reply, type: "tool_use", input: {} },
          { type: "input_json_delta", partial_json: JSON.stringify(reply.input) },
        ];
    return [
      { type: "message_start", message },
      { type: "content_block_start", index: 0, content_block },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: isText ? "end_turn" : "tool_use" }, usage },
      { type: "message_stop" },
    ];
  },
};

function responseItem(reply) {
  if (typeof reply === "string")
    return { type: "message", role: "assistant", content: [{ type: "output_text", text: reply }] };
  const { id, input, ...names } = reply;
  return typeof input === "string"
    ? { type: "custom_tool_call", call_id: id, ...names, input }
    : { type: "function_call", call_id: id, ...names, arguments: JSON.stringify(input) };
}

const openai = {
  path: /\/responses$/,
  tools: (body) => [body, ...body.input].flatMap(({ tools = [] }) => tools).flatMap((tool) => tool.tools ?? tool),
  results: (body) =>
    body.input
      .filter(({ type }) => type?.endsWith("call_output"))
      .map(({ call_id, output }) => [call_id, textOf(output)]),
  events(reply) {
    const id = `resp_${crypto.randomUUID()}`;
    return [
      { type: "response.created", response: { id } },
      { type: "response.output_item.done", item: responseItem(reply) },
      { type: "response.completed", response: { id, usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 } } },
    ];
  },
};

const google = {
  path: /:(streamG|g)enerateContent/,
  tools: (body) => (body.tools ?? []).flatMap(({ functionDeclarations = [] }) => functionDeclarations),
  results: (body) =>
    body.contents
      .flatMap(({ parts }) => parts)
      .flatMap(({ functionResponse }) => functionResponse ?? [])
      .map(({ id, response }) => [id, Object.values(response).join("\n")]),
  events(reply) {
    const { id, name, input } = reply;
    const part = typeof reply === "string" ? { text: reply } : { functionCall: { id, name, args: input } };
    return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
  },
};

export const APIS = [anthropic, openai, google];
