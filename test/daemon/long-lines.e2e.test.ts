import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect as connectSocket } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../support/daemon/projects.js";
import { SDKS, site, transcript } from "../support/daemon/site.js";

const MEGABYTE = Buffer.alloc(1024 * 1024, "x");

async function writeMegabytes(stream, megabytes) {
  for (let sent = 0; sent < megabytes && stream.writable; sent++)
    await new Promise((done) => stream.write(MEGABYTE, done));
}

test.concurrent.each(SDKS)("with SDK %s, a call above the limit is refused and the next one runs", async (sdk) => {
  const { run } = await project().connect({ sdk });
  expect(await run(`echo ${"x".repeat(9e6)}`)).toMatchObject({
    code: "invalid",
    message: expect.stringContaining("8 MB"),
  });
  expect(await run("echo ok")).toMatchObject({ output: "ok" });
});

test.concurrent.skipIf(process.platform !== "linux")(
  "a 200 MB line is refused at the limit, in bounded memory",
  async () => {
    const { start, gate } = site();
    const relay = start([]);
    const replies = transcript();
    relay.stdout.setEncoding("utf8").on("data", replies.add);
    const reply = async () => JSON.parse((await replies.next(/.*\n/))[0]);
    const params = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "test", version: "1" } };
    relay.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params })}\n`);
    await reply();

    relay.stdin.write('{"jsonrpc":"2.0","id":"big","method":"tools/call","params":{"id":7,"name":"');
    await writeMegabytes(relay.stdin, 9);
    expect(await reply()).toMatchObject({ id: "big", result: { structuredContent: { code: "invalid" } } });
    await writeMegabytes(relay.stdin, 191);
    relay.stdin.write('"}}\n');
    await writeMegabytes(relay.stdin, 9);
    relay.stdin.write('\n{"jsonrpc":"2.0","id":3,"method":"ping"}\n');
    expect([await reply(), await reply()]).toMatchObject([{ error: { code: -32700 } }, { id: 3, result: {} }]);
    const peakKb = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${relay.pid}/status`, "utf8"))[1]);
    expect(peakKb).toBeLessThan(150_000);

    for (const name of ["agent", "human"]) {
      const socket = connectSocket(join(gate, `run/${name}.sock`)).on("error", () => {});
      const refusal = once(socket.setEncoding("utf8"), "data");
      socket.write(Buffer.alloc(8 * MEGABYTE.length + 1, "x"));
      expect(JSON.parse((await refusal)[0]).error.message).toContain("A line may have at most");
      socket.destroy();
    }
  },
);

test.concurrent("run refuses a line of input above its limit", async () => {
  const result = await site().cli(["run", "--", "read -r line"], { input: "x".repeat(2e7) });
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("above 1 MB") });
});
