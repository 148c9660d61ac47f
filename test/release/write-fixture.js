// Has a built checkout of a release write the fixture. README.md says when to run it.
import assert from "node:assert/strict";
import { createPrivateKey } from "node:crypto";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { devHost, FIXTURE, GRANTED, HOME, NODE, STATE, TMUX } from "./scenario.js";

/** Ed25519 from a seed of zeros, so that the fixture holds no key of any worth. */
const SAMPLE_KEY = Buffer.from("302e020100300506032b657004220420".padEnd(96, "0"), "hex");

const FILES = {
  ".config/ptygate/policy.toml": `version = 1
audit.forward_url = "http://127.0.0.1:8700/ingest"
http.listen = "127.0.0.1:8765"

[upstream.notes]
command = "${NODE}"
args = ["mock-server.mjs"]

[[rule]]
id = "user.release"
decision = "ask"
program = "touch"
args = "released"
reason = "It marks a release."

[[rule]]
id = "user.notes"
decision = "ask"
tool = "notes__add"
reason = "Notes are shared."
`,
  "project/.ptygate/policy.toml": `paths.write = ["~/shared"]

[[rule]]
id = "project.no-uptime"
decision = "deny"
program = "uptime"
reason = "Not in this project."
`,
  "project/mock.json": '{ "tools": [{ "name": "add", "description": "Adds a note." }, { "name": "list" }] }\n',
  ".local/state/ptygate/keys/audit.key": createPrivateKey({ key: SAMPLE_KEY, format: "der", type: "pkcs8" }).export({
    type: "pkcs8",
    format: "pem",
  }),
};

const host = await devHost(resolve(process.argv[2]));
const client = new Client({ name: "test", version: "1.0.0" });
const call = async (name, args) => (await client.callTool({ name, arguments: args })).structuredContent;
try {
  for (const [name, content] of Object.entries(FILES)) {
    await host.sh(`umask 077; mkdir -p ../${dirname(name)}; touch ../${name}`);
    writeFileSync(host.path(join(HOME, name)), content);
  }
  await host.prepareWork();
  await host.cli("policy", "trust", "--yes");
  const token = (await host.cli("token", "create", "--name", "ci", "--role", "agent", "--expires", "3650d")).trim();

  await client.connect(new StdioClientTransport(host.server));
  await client.listTools();
  const { terminal: recorded } = await call("terminal_run", { command: "echo recorded-$((6 * 7))" });
  for (const [tool, args] of GRANTED) {
    const { status, approval_id } = await call(tool, args);
    assert.equal(status, "needs_approval", JSON.stringify(args));
    await host.cli("approve", approval_id, "--for", "always");
    await call("confirm_dangerous_command", { approval_id });
  }
  await call("terminal_close", { terminal: recorded });

  const welcome = await host.peer("signIn", await host.cli("console", "--print"));
  await call("terminal_open", { backend: "tmux", name: "kept", command: "cat", wait_ms: 1000 });
  await host.cli("freeze", "--note", "Before the upgrade.");
  const forwarded = () => JSON.parse(readFileSync(host.path(`${STATE}/audit-forward.json`), "utf8")).seq;
  while (forwarded() !== host.collected().findLast(({ state }) => state === "frozen")?.seq) await sleep(50);
  await client.close();
  await host.cli("stop");

  const session = (await host.sh(`${TMUX} list-sessions -F '#S'`)).trim();
  const options = {};
  for (const [, name, value] of (await host.sh(`${TMUX} show-options -p`)).matchAll(/^(@\S+) (\S+)/gm)) {
    options[name] = JSON.parse(Buffer.from(value, "base64url"));
  }
  // It fails if there is a fixture already.
  mkdirSync(FIXTURE);
  for (const name of [".config", ".local", "project/.ptygate", "project/mock.json"]) {
    const filter = (path) =>
      ![`${STATE}/run`, `${STATE}/daemon.log`, `${STATE}/daemon.lock`].map(host.path).includes(path);
    cpSync(host.path(join(HOME, name)), join(FIXTURE, "home", name), { recursive: true, filter });
  }
  const save = (name, value) => writeFileSync(join(FIXTURE, name), `${JSON.stringify(value)}\n`);
  save("tmux.json", { session, options });
  save("clients.json", { token, page_key: welcome.pageKey, recorded });
} finally {
  await client.close();
  await host.close();
}
