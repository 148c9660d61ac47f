// The proxy's side of one sandbox, with the test as its supervisor and as a daemon that is too busy to judge.
import { once } from "node:events";
import { connect } from "node:net";
import { constants } from "node:os";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { PROXY_SOCKET } from "../../../src/network/protocol.js";
import { onCleanup } from "../../support/cleanup.js";
import { scratchFolder } from "../../support/scratch.js";

const MESSAGE_BYTES = 28;
const PORT = 8080;

function message(kind, id, value = 1, address = [203, 0, 113, 9]) {
  const bytes = Buffer.alloc(MESSAGE_BYTES);
  bytes.writeUInt8(kind);
  bytes.writeUInt16LE(PORT, 2);
  bytes.writeUInt32LE(id, 4);
  bytes.writeInt32LE(value, 8);
  bytes.set([0xff, 0xff, ...address], 22);
  return bytes;
}

async function linked() {
  // These load an addon that only Linux has.
  const { SandboxNetwork } = await import("../../../src/network/proxy/sandbox-network.js");
  const { PublishedServers } = await import("../../../src/network/proxy/published-servers.js");
  const { KIND } = await import("../../../src/network/proxy/supervisor-link.js");
  const daemon = { judge: vi.fn(() => new Promise(() => {})), cancel: vi.fn(), mayPublish: async () => false };
  const [folder, servers] = [scratchFolder(), new PublishedServers()];
  const sandbox = new SandboxNetwork(1, { folder, group: "", isGated: true, hasNamespace: true }, daemon, servers);
  onCleanup(() => sandbox.close());
  await sandbox.listen();
  const open = async () => {
    const socket = connect(join(folder, PROXY_SOCKET));
    onCleanup(() => socket.destroy());
    await once(socket, "connect");
    return socket;
  };
  await open();
  return { KIND, daemon, servers, link: await open() };
}

describe.skipIf(process.platform !== "linux")("a sandbox", () => {
  test("that gives up connections faster than they are judged cannot fill the channel to the daemon", async () => {
    const { KIND, daemon, link } = await linked();
    const ids = Array.from({ length: 3000 }, (_, at) => at + 1);
    let replies = Buffer.alloc(0);
    link.on("data", (chunk) => {
      replies = Buffer.concat([replies, chunk]);
    });
    link.write(Buffer.concat(ids.flatMap((id) => [message(KIND.CONNECT, id), message(KIND.GONE, id)])));
    await vi.waitUntil(() => daemon.judge.mock.calls.length + replies.length / MESSAGE_BYTES === ids.length, 30_000);
    expect([daemon.judge.mock.calls.length, daemon.cancel.mock.calls.length]).toEqual([1024, 1024]);
    expect(replies.readInt32LE(8)).toBe(constants.errno.EAGAIN);
  });

  test("keeps no port for a listener that is gone as soon as it is reported", async () => {
    const { KIND, servers, link } = await linked();
    link.write(Buffer.concat([message(KIND.LISTEN, 1, 1, [127, 0, 0, 1]), message(KIND.GONE, 1)]));
    await once(link, "data");
    expect(servers.hasPort(PORT)).toBe(false);
  });

  test("whose resolver's socket does not arrive loses its link, and gets no socket on the host instead", async () => {
    const { KIND, link } = await linked();
    link.resume().write(message(KIND.RESOLVER, 0, constants.errno.EMFILE));
    await vi.waitUntil(() => link.destroyed, 5000);
    expect(process.getActiveResourcesInfo()).not.toContain("UDPWrap");
  });
});
