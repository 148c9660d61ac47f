// Runs in another network namespace, and hands the sockets that it makes there to its parent. A socket stays in the
// namespace where it was made, so the parent's own servers and clients can use it.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { connect, createServer, isIPv6 } from "node:net";
import { promisify } from "node:util";

const send = promisify(process.send.bind(process));

const MAKERS = {
  listen: ({ host, port }) => [createServer().listen({ host, port, backlog: 4096 }), "listening"],
  bind: ({ host, port }) => [createSocket(isIPv6(host) ? "udp6" : "udp4").bind(port, host), "listening"],
  // Paused, so that a server's greeting is left for the parent to read.
  connect: ({ host, port }) => [connect({ host, port }).pause(), "connect"],
};

process.on("message", async ({ id, kind, ...address }) => {
  try {
    const [socket, event] = MAKERS[kind](address);
    await once(socket, event);
    await send({ id }, socket);
    if (kind !== "connect") socket.close();
    await send({ id, isDone: true });
  } catch ({ message, code }) {
    await send({ id, isDone: true, error: { message, code } });
  }
});
process.on("disconnect", () => process.exit());
process.send({});
