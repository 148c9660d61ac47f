import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect as connectSocket } from "node:net";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { onLines } from "../../src/common/line-reader.js";
import { SDKS, site, transcript } from "../support/site.js";

const MEGABYTE = Buffer.alloc(1024 * 1024, "x");

async function pour(stream, megabytes) {
  for (let sent = 0; sent < megabytes && stream.writable; sent++)
    await new Promise((done) => stream.write(MEGABYTE, done));
}

test.each(SDKS)("with SDK %s, a call above the limit is refused and the next one runs", async (sdk) => {
  const { run } = await site().connect({ sdk });
  expect(await run(`echo ${"x".repeat(9e6)}`)).toMatchObject({
    code: "invalid",
    message: expect.stringContaining("8 MB"),
  });
  expect(await run("echo ok")).toMatchObject({ output: "ok" });
});

test.skipIf(process.platform !== "linux")("a 200 MB line is refused at the limit, in bounded memory", async () => {
  const { start, gate } = site();
  const relay = start([]);
  const replies = transcript();
  relay.stdout.setEncoding("utf8").on("data", replies.add);
  const reply = async () => JSON.parse((await replies.next(/.*\n/))[0]);
  const params = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "test", version: "1" } };
  relay.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params })}\n`);
  await reply();

  relay.stdin.write('{"jsonrpc":"2.0","id":"big","method":"tools/call","params":{"id":7,"name":"');
  await pour(relay.stdin, 9);
  expect(await reply()).toMatchObject({ id: "big", result: { structuredContent: { code: "invalid" } } });
  await pour(relay.stdin, 191);
  relay.stdin.write('"}}\n');
  await pour(relay.stdin, 9);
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
});

test("run refuses a line of input above its limit", async () => {
  const result = await site().cli(["run", "--", "read -r line"], { input: "x".repeat(2e7) });
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("above 1 MB") });
});

test("lines come out the same however they are split, and a long one takes no other with it", () => {
  const line = fc.string({ unit: fc.constantFrom("a", "é", "\u2028", "😀"), maxLength: 8 });
  const property = fc.property(fc.array(line), fc.integer({ min: 1, max: 40 }), (lines, step) => {
    const stream = new PassThrough();
    const seen = [];
    onLines(stream, (text) => seen.push(text), { maxBytes: 12, onExcess: () => (tail) => seen.push({ tail }) });
    const bytes = Buffer.from(lines.map((text) => `${text}\n`).join(""));
    for (let at = 0; at < bytes.length; at += step) stream.emit("data", bytes.subarray(at, at + step));
    expect(seen).toEqual(lines.map((text) => (Buffer.byteLength(text) > 12 ? { tail: text } : text)));
  });
  fc.assert(property, { seed: 1 });
});
