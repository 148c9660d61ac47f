// Runs the official MCP conformance suite against the HTTP endpoint of a throwaway daemon.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { stringify } from "smol-toml";
import { withServedGate } from "../../bench/soak/served-gate.js";

/** The first line of releases that knows revision 2026-07-28. */
const SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12";
const REVISIONS = ["2025-11-25", "2026-07-28"];
const PREFIX = "fixture__";

const fixture = {
  command: process.execPath,
  args: [join(import.meta.dirname, "fixture-server.js")],
  needs: { read: [join(import.meta.dirname, "../..")] },
  sampling: true,
  elicitation: true,
};

const prefixed = (text) => text.replace(/(?<=^|^\s+|"name":")(?=test_|json_schema_)/g, PREFIX);

/**
 * The suite sends no token, and knows its fixtures by their own names. So this adds the token, and adds and removes
 * the prefix of a proxied server. All else passes as it is, `Host` and `Origin` included.
 */
async function adapterFor(url, token) {
  const adapter = createServer(async (incoming, outgoing) => {
    const body = Buffer.from(prefixed((await buffer(incoming)).toString("latin1")), "latin1");
    const headers = { ...incoming.headers, authorization: `Bearer ${token}` };
    if (headers["content-length"]) headers["content-length"] = body.length;
    if (headers["mcp-name"]) headers["mcp-name"] = prefixed(headers["mcp-name"]);
    const sent = request(url, { method: incoming.method, path: incoming.url, headers, agent: false }, (response) => {
      const { "content-length": _length, ...kept } = response.headers;
      outgoing.writeHead(response.statusCode, kept).flushHeaders();
      response.setEncoding("latin1").on("data", (chunk) => outgoing.write(chunk.replaceAll(PREFIX, ""), "latin1"));
      response.on("error", () => outgoing.destroy()).on("end", () => outgoing.end());
    });
    outgoing.on("close", () => sent.destroy());
    sent.on("error", () => outgoing.destroy()).end(body);
  });
  await once(adapter.listen(0, "127.0.0.1"), "listening");
  return adapter;
}

await withServedGate({ policy: stringify({ upstream: { fixture } }) }, async (site) => {
  for (const revision of REVISIONS) {
    const adapter = await adapterFor(site.url, await site.token(`suite-${revision}`));
    const args = [
      ...["server", "--url", `http://127.0.0.1:${adapter.address().port}/mcp`],
      ...["--suite", "all", "--spec-version", revision],
      ...["--expected-failures", join(import.meta.dirname, `expected-${revision}.yaml`)],
      ...process.argv.slice(2),
    ];
    const suite = spawn("npx", ["--yes", "--ignore-scripts", SUITE, ...args], { cwd: site.home, stdio: "inherit" });
    const [code] = await once(suite, "exit");
    adapter.close().closeAllConnections();
    if (code !== 0) process.exitCode = 1;
  }
});
