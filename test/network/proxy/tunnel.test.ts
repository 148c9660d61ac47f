import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { socketPair } from "../../../src/network/corporate-proxy/socket-pair.js";
import { openTunnel } from "../../../src/network/proxy/tunnel.js";

test("a hello that trickles in without end is cut off long before its size limit, and none of it is sent", async () => {
  const [[program, inside], [outside, host]] = [socketPair(), socketPair()];
  const [reasons, sent] = [[], []];
  host.on("data", (chunk) => sent.push(chunk));
  const connection = { query: { host: "a.test", port: 443 }, cutOff: async (why) => reasons.push(why) };
  openTunnel(inside, outside, connection, {});
  const closed = once(program, "close");
  let records = 0;
  for (; !program.destroyed && records < 5000; records++) {
    program.write(Buffer.of(22, 3, 1, 0, 0));
    await nextTurn();
  }
  expect(records).toBeLessThan(2000);
  await closed;
  expect([reasons, sent]).toEqual([[expect.stringContaining("does not show which site")], []]);
});
