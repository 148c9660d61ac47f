import { createHash } from "node:crypto";
import { once } from "node:events";
import { WebSocket } from "ws";

export const codeIn = (url) => url.trim().split("#code=")[1];

export const socketTo = (address, options) =>
  new WebSocket(`${address.replace("http", "ws")}/socket`, { origin: address, ...options });

/** Offers `secret` as the page would. Resolves when the socket is closed or welcomed, with all that it was told. */
export async function knock(
  address,
  secret,
  { hash = createHash("sha256").update(secret).digest("hex"), ...options } = {},
) {
  const socket = socketTo(address, options);
  await once(socket, "open");
  socket.send(JSON.stringify({ hash, nonce: "1" }));
  const heard = [];
  return new Promise((resolve) => {
    socket.on("close", (closed) => resolve({ closed, heard }));
    socket.on("message", (data) => {
      const message = JSON.parse(data);
      heard.push(message);
      if (message.proof) socket.send(JSON.stringify({ secret }));
      if (message.event === "welcome") resolve({ socket, heard, welcome: message });
    });
  });
}
