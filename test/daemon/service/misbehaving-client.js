// Uses the service's sockets as no ptygate client would, and prints the outcome.
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const [mode, id] = process.argv.slice(2);
const STALLED_MS = 3000;
const line = (value) => `${JSON.stringify(value)}\n`;

async function open(name, hello) {
  const socket = connect(`/run/ptygate/${name}.sock`).on("error", () => {});
  await once(socket, "connect");
  if (!hello) return socket;
  socket.write(line({ protocol: 1, ...hello }));
  await once(socket, "data");
  return socket;
}

/** Stops when the service no longer reads. */
async function flood(socket, text, times) {
  for (let sent = 0; sent < times; sent++) {
    const isStalled = await Promise.race([
      new Promise((done) => socket.write(text, () => done())),
      sleep(STALLED_MS, true),
    ]);
    if (socket.destroyed) return "cut off";
    if (isStalled) return "stalled";
  }
  return "all taken";
}

if (mode === "idle") {
  for (let count = 0; count < 260; count++) (await open("human")).pipe(process.stdout, { end: false });
} else if (mode === "endless") {
  const socket = await open("human", { op: "attach", id, mode: "watch", pid: process.pid });
  console.log(await flood(socket, "x".repeat(65_536), 200));
  process.exit();
} else {
  const socket = (await open("agent", { workspace: process.cwd(), policyFiles: [], env: {} })).pause();
  const params = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "misbehaving", version: "1" } };
  socket.write(line({ jsonrpc: "2.0", id: 0, method: "initialize", params }));
  console.log(
    await flood(socket, line({ jsonrpc: "2.0", id: 1, method: "tools/list" }).padStart(1000).repeat(20), 200),
  );
  process.exit();
}
