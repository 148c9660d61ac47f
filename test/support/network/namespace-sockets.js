import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";

/** Makes sockets in the network namespace that `launch` (such as `unshare --net`) runs a program in. */
export async function namespaceSockets([command, ...args]) {
  const maker = spawn(command, [...args, process.execPath, join(import.meta.dirname, "socket-maker.js")], {
    stdio: ["ignore", "ignore", "inherit", "ipc"],
    env: { PATH: process.env.PATH },
  });
  const exited = once(maker, "exit");
  await Promise.race([once(maker, "message"), exited.then(() => Promise.reject(new Error(`${command} failed`)))]);

  const pending = new Map();
  let nextId = 0;
  maker.on("message", ({ id, isDone, error }, socket) => {
    const request = pending.get(id);
    request.socket ??= socket;
    // A connection may fail before its owner has it.
    socket?.on("error", () => {});
    if (!isDone) return;
    pending.delete(id);
    if (error) request.reject(Object.assign(new Error(error.message), error));
    else request.resolve(request.socket);
  });
  const make = (kind, port, host) =>
    new Promise((resolve, reject) => {
      pending.set(nextId, { resolve, reject });
      maker.send({ id: nextId++, kind, host, port });
    });

  return {
    pid: maker.pid,
    /** Makes a `net`, `tls`, `http` or `https` server listen there. It resolves with a function that stops it. */
    async listen(server, port, host) {
      const sockets = new Set();
      server.on("connection", (socket) => {
        sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
      });
      await once(server.listen(await make("listen", port, host)), "listening");
      return () => {
        server.close();
        for (const socket of sockets) socket.destroy();
      };
    },
    bind: (port, host) => make("bind", port, host),
    connect: (port, host) => make("connect", port, host),
    async close() {
      maker.disconnect();
      await exited;
    },
  };
}
