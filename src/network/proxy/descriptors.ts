import { createRequire } from "node:module";
import { Socket } from "node:net";
import { builtFile } from "../../common/package-info.js";

/** sandbox/native/network/descriptors.addon.c. Each returns a descriptor, or -1. */
interface Addon {
  /** The next one that was sent over a Unix socket. It does not wait. */
  receive(socket: number): number;
  duplicate(descriptor: number): number;
}

export const descriptors: Addon = createRequire(import.meta.url)(
  builtFile(`sandbox/native/network/descriptors-${process.arch}.node`),
);

/** -1 for a TLS socket, or one in memory. Node exposes a socket's descriptor only through its handle. */
export const descriptorOf = (socket: Socket | undefined): number =>
  socket?.constructor === Socket ? (Reflect.get(socket, "_handle")?.fd ?? -1) : -1;
