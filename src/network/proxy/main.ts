// The egress proxy: one process for each OS user, through which all of that user's sandboxes reach the network.
import { Socket } from "node:net";
import { createBirpc } from "birpc";
import { CHANNEL_DESCRIPTOR, channelOver } from "../channel.js";
import { DAEMON_EVENTS, type DaemonCalls, type ProxyCalls } from "../protocol.js";
import { PublishedServers } from "./published-servers.js";
import { SandboxNetwork } from "./sandbox-network.js";

const sandboxes = new Map<number, SandboxNetwork>();
const servers = new PublishedServers();

function close(id: number): void {
  sandboxes.get(id)?.close();
  sandboxes.delete(id);
}

const calls: ProxyCalls = {
  open(id, settings) {
    close(id);
    const sandbox = new SandboxNetwork(id, settings, daemon, servers);
    sandboxes.set(id, sandbox);
    return sandbox.listen();
  },
  close,
};

// Its sockets are for its user alone.
process.umask(0o077);

const channel = new Socket({ fd: CHANNEL_DESCRIPTOR });
const daemon = createBirpc<DaemonCalls, ProxyCalls>(calls, { ...channelOver(channel), eventNames: DAEMON_EVENTS });

// `process.exit` would first wait for any look-up that is under way.
channel.once("close", () => process.kill(process.pid, "SIGKILL"));
// A daemon in the foreground shares its Ctrl+C, and stops its terminals first.
process.on("SIGINT", () => undefined);
