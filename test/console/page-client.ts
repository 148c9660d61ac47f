import { createHash } from "node:crypto";
import { once } from "node:events";
import { WebSocket } from "ws";
import { onCleanup } from "../support/cleanup.js";

export const codeIn = (url) => url.trim().split("#code=")[1];

export const socketTo = (address, options) =>
  new WebSocket(`${address.replace("http", "ws")}/socket`, { origin: address, ...options });

/**
 * Authenticates with `secret` as the page would. Resolves once the socket is closed or welcomed, with all messages
 * received.
 */
export async function connectPage(
  address,
  secret,
  { hash = createHash("sha256").update(secret).digest("hex"), ...options } = {},
) {
  const socket = socketTo(address, options);
  onCleanup(() => socket.terminate());
  await once(socket, "open");
  socket.send(JSON.stringify({ hash, nonce: "1" }));
  const received = [];
  const closeCode = once(socket, "close").then(([code]) => code);
  return new Promise((resolve) => {
    socket.on("close", (closed) => resolve({ closed, received }));
    socket.on("message", (data, isBinary) => {
      const message = isBinary ? { output: String(data) } : JSON.parse(data);
      received.push(message);
      if (message.proof) socket.send(JSON.stringify({ secret }));
      if (message.event === "welcome") resolve({ socket, received, closeCode, welcome: message });
    });
  });
}

export const connectWithLink = (url) => connectPage(new URL(url).origin, codeIn(url));

/** Signs in as the sign-in page would, with a token from `ptygate token create`. */
export async function connectWithToken(address, token) {
  const [, hash] = /"served-by" content="(\S+)/.exec(await (await fetch(address)).text());
  return connectPage(address, token, { hash });
}

/** The first message, past or to come, that passes `test`. */
export async function messageWhere({ socket, received }, test) {
  while (!received.some(test)) await once(socket, "message");
  return received.find(test);
}

let calls = 0;

export function ask(page, call) {
  const n = ++calls;
  page.socket.send(JSON.stringify({ n, ...call }));
  return messageWhere(page, (message) => message.n === n);
}
