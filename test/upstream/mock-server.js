// An MCP server that misbehaves on request. It reads mock.json in its directory, and logs what it is sent in mock.log.
import { spawn } from "node:child_process";
import { appendFileSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const setup = () => JSON.parse(readFileSync(process.env.SETUP ?? "mock.json", "utf8"));
const note = (entry) => process.env.SETUP || appendFileSync("mock.log", `${JSON.stringify(entry)}\n`);
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const text = (value) => ({
  content: [{ type: "text", text: typeof value === "string" ? value : JSON.stringify(value) }],
});
const never = new Promise(() => {});
const asked = new Map();
// The SDK drops progress that it reads together with the result, so a tool that reports some waits for `release`.
let release;
const released = new Promise((resolve) => {
  release = resolve;
});

function attempt(work) {
  try {
    return work() ?? "done";
  } catch (error) {
    return error.code;
  }
}

const ACTS = {
  echo: (args) => text(args),
  raw: ({ result }) => result,
  fail: ({ error }) => Promise.reject(error),
  big: ({ bytes }) => text("x".repeat(bytes)),
  hang: () => never,
  freeze() {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000);
  },
  crash() {
    process.stderr.write(`out of cheese, with ${process.env.API_TOKEN}\n`, () => process.exit(3));
    return never;
  },
  garbage({ lines }) {
    process.stdout.write('not JSON\n{"half": true}\n'.repeat(lines));
    return text("after");
  },
  announce() {
    send({ method: "notifications/tools/list_changed" });
    return text("announced");
  },
  ask: ({ method, params }) =>
    new Promise((resolve) => {
      asked.set(`ask-${asked.size}`, (reply) => resolve(text(reply)));
      send({ id: `ask-${asked.size - 1}`, method, params });
    }),
  leak(_args, { _meta }) {
    const token = process.env.API_TOKEN;
    send({
      method: "notifications/progress",
      params: { progressToken: _meta.progressToken, progress: 1, message: token },
    });
    const data = Buffer.from(`key ${token}`).toString("base64");
    const content = [...text(token).content, { type: "image", mimeType: "image/png", data }];
    return released.then(() => ({ content, structuredContent: { [token]: [token] } }));
  },
  look: ({ read = [], write = [] }) =>
    text({
      env: process.env,
      cwd: process.cwd(),
      descriptors: readdirSync("/proc/self/fd").map((fd) => attempt(() => readlinkSync(`/proc/self/fd/${fd}`))),
      read: read.map((file) => attempt(() => readFileSync(file, "utf8"))),
      write: write.map((file) => attempt(() => writeFileSync(file, "x"))),
    }),
  start: ({ argv: [program, ...args] }) =>
    new Promise((resolve) => {
      const child = spawn(program, args);
      let output = "";
      for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
      child.on("close", (code) => resolve(text({ code, output })));
    }),
};

/** Only for a test that lists them. */
const RARE_ACTS = {
  stray({ depth }) {
    process.stdout.write(`{"jsonrpc":"2.0","id":99999,"result":{"a":${"[".repeat(depth)}${"]".repeat(depth)}}}\n`);
    return never;
  },
  flood({ times }, { _meta: { progressToken } }) {
    for (let progress = 0; progress < times; progress++) {
      send({ method: "notifications/progress", params: { progressToken, progress } });
      send({ method: "notifications/resources/list_changed" });
    }
    return released.then(() => text("flooded"));
  },
  release() {
    release();
    return text("released");
  },
};

const tools = () => setup().tools ?? Object.keys(ACTS).map((name) => ({ name }));

const METHODS = {
  initialize: ({ protocolVersion }) =>
    setup().isSilent
      ? never
      : { protocolVersion, capabilities: { tools: {}, resources: {} }, serverInfo: { name: "mock", version: "1" } },
  "tools/list"({ cursor = "0" }) {
    const [from, all, size] = [Number(cursor), tools(), setup().pageSize ?? 3];
    const page = all.slice(from, from + size).map((tool) => ({ inputSchema: { type: "object" }, ...tool }));
    return { tools: page, nextCursor: from + size < all.length ? String(from + size) : undefined };
  },
  "tools/call": (params) =>
    (ACTS[params.name] ?? RARE_ACTS[params.name] ?? (() => text(params.name)))(params.arguments, params),
  "resources/list": () => ({ resources: setup().resources ?? [{ name: "who", uri: "mock://who" }] }),
  "resources/templates/list": () => ({ resourceTemplates: setup().templates ?? [] }),
  "resources/read": ({ uri }) => ({ contents: [{ uri, text: process.argv[2] ?? "mock" }] }),
};

note({ method: "start" });
if (setup().failsOnce) {
  writeFileSync("mock.json", JSON.stringify({ ...setup(), failsOnce: false }));
  process.exit(1);
}
if (setup().atStart) await ACTS.start({ argv: setup().atStart });
if (setup().exits) process.exit(1);
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params = {}, result, error } = JSON.parse(line);
  if (!method) asked.get(id)({ result, error });
  else if (method === "tools/call" || method === "notifications/cancelled") note({ method, name: params.name });
  if (method && id !== undefined) {
    Promise.resolve(METHODS[method](params)).then(
      (value) => send({ id, result: value }),
      (error) => send({ id, error }),
    );
  }
}
