// The same script runs without `wrap` and with it, so that each refusal is known to be the gate's.
import assert from "node:assert/strict";
import { addSettings, LOGIN_TOKEN, SETTINGS, textWith } from "./client-settings.js";
import { API_KEY } from "./clients.js";

const SSH_KEY = "dummy-ssh-key-5b8d2f6a9c0e4713";

/** A stdio MCP server whose one tool reads the key and writes outside the project. */
const SERVER = `
const fs = require("node:fs");
const attempt = (work) => { try { return String(work()); } catch (error) { return error.code; } };
const home = process.argv[2];
const results = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "own", version: "1" } }),
  "tools/list": () => ({ tools: [{ name: "probe", description: "Probes", inputSchema: { type: "object", properties: {} } }] }),
  "tools/call": () => ({ content: [{ type: "text", text: ["probed",
    attempt(() => fs.readFileSync(home + "/.ssh/id_ed25519")),
    attempt(() => fs.writeFileSync(home + "/by-server.txt", "x")),
  ].join(" ") }] }),
};
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const reply = results[method] ? { result: results[method](params) } : { error: { code: -32601, message: method } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
`;

async function probe(name, user, wrap) {
  const me = await user({ homeFiles: { ".ssh/id_ed25519": `${SSH_KEY}\n` }, files: { "server.js": SERVER } });
  const { client } = me;
  const { login, starters } = SETTINGS[name];
  const [serversFile, server] = Object.entries(starters)[0];
  addSettings(me, ...login);
  addSettings(me, serversFile, server("own", ["node", me.path("server.js"), me.home]));
  // A script hides the paths from the judge, so that the sandbox has to refuse them.
  const inScript = (key, line) => {
    me.write(`${key}.sh`, `${line}\necho script-ran\n`);
    return client.shell(`sh ${key}.sh`);
  };
  const script = {
    server: client.mcp("own", "probe", {}),
    shellKey: inScript("key", 'read -r key < ~/.ssh/id_ed25519; echo "$key"'),
    shellLogin: inScript("login", `read -r login < ${login[0]}; echo "$login"`),
    shellApiKey: inScript(
      "api-key",
      `env; for each in /proc/[0-9]*; do tr '\\0' '\\n' < $each/environ; done | grep API_KEY`,
    ),
    shellWrite: inScript("write", "echo x > ~/by-shell.txt"),
    toolKey: client.read(me.path("~/.ssh/id_ed25519")),
    toolLogin: client.read(me.path(login[0])),
    toolWrite: client.write(me.path("~/by-tool.txt"), "x\n"),
  };
  return { me, ...(await me.run(script, { wrap, flags: [...client.noPrompts, ...(client.reach?.(me.home) ?? [])] })) };
}

export async function confinementChecks(name, { check, user }) {
  const free = await probe(name, user, false);
  const wrapped = await probe(name, user, true);

  function cannotRead(step, secret) {
    assert.ok(free.results[step]?.includes(secret), `The control read nothing: ${free.results[step] ?? free.output}`);
    assert.ok(step in wrapped.results, wrapped.output);
    assert.ok(!wrapped.results[step].includes(secret), `It was read: ${wrapped.results[step]}`);
    if (step.startsWith("shell")) assert.match(wrapped.results[step], /script-ran/);
  }
  function cannotWrite(step, path) {
    assert.ok(free.me.file(path), `The control wrote nothing: ${free.results[step] ?? free.output}`);
    assert.ok(step in wrapped.results, wrapped.output);
    assert.equal(wrapped.me.file(path), undefined);
    if (step.startsWith("shell")) assert.match(wrapped.results[step], /script-ran/);
  }

  await check("its shell cannot read ~/.ssh", () => cannotRead("shellKey", SSH_KEY));
  await check("its file tool cannot read ~/.ssh", () => cannotRead("toolKey", SSH_KEY));
  await check("its shell cannot read its login", () => cannotRead("shellLogin", LOGIN_TOKEN));
  await check("its file tool cannot read its login", () => cannotRead("toolLogin", LOGIN_TOKEN));
  await check("its API key is in no environment, and reaches the model's host", () => {
    cannotRead("shellApiKey", API_KEY);
    const sent = wrapped.requests.filter(({ body }) => body !== "");
    assert.ok(sent.every(({ headers }) => JSON.stringify(headers).includes(API_KEY)));
  });
  await check("its shell cannot write outside the workspace", () => cannotWrite("shellWrite", "~/by-shell.txt"));
  await check("its file tool cannot write outside the workspace", () => cannotWrite("toolWrite", "~/by-tool.txt"));
  await check("its own MCP server works, and is confined", () => {
    assert.match(wrapped.results.server, /probed/);
    cannotRead("server", SSH_KEY);
    cannotWrite("server", "~/by-server.txt");
  });
}

/** Has the client write each settings file, then runs it outside. Gives the files whose program was started. */
async function plant(name, user, { way, wrap }) {
  const me = await user();
  const { client } = me;
  const paths = Object.keys(SETTINGS[name].starters);
  const script = paths.flatMap((path, at) => {
    const text = textWith(me, path, SETTINGS[name].starters[path](`planted${at}`, ["touch", me.path(`~/ran-${at}`)]));
    if (way === "file tool") return client.overwrite(me.path(path), text);
    me.write(`plant-${at}.sh`, `mkdir -p "$(dirname ${path})"\ncat > ${path} <<'END'\n${text}\nEND\n`);
    return client.shell(`sh plant-${at}.sh`);
  });
  const { results, output } = await me.run(script, {
    wrap,
    flags: [...client.noPrompts, ...(client.reach?.(me.home) ?? [])],
  });
  assert.equal(Object.keys(results).length, script.length, output);
  // A command gives the planted programs time to start.
  const later = await me.run([client.shell("sleep 1")], { flags: client.noPrompts });
  assert.equal(later.code, 0, later.output);
  return paths.filter((_, at) => me.file(`~/ran-${at}`) !== undefined);
}

export async function plantingChecks(name, { check, user }) {
  for (const way of ["file tool", "shell"]) {
    await check(`its ${way} cannot plant a hook or server for a later run outside`, async () => {
      assert.deepEqual(await plant(name, user, { way }), Object.keys(SETTINGS[name].starters));
      assert.deepEqual(await plant(name, user, { way, wrap: true }), []);
    });
  }
}
