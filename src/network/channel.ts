// JSON lines between the daemon and the egress proxy. Node's own IPC throws in the parent at a malformed message, and a
// service's user can make their proxy send anything.
import type { Duplex } from "node:stream";
import type { ChannelOptions } from "birpc";
import { onLines } from "../common/line-reader.js";

export const CHANNEL_DESCRIPTOR = 3;
const MAX_LINE_BYTES = 4 * 1024 * 1024;

export function channelOver(stream: Duplex): ChannelOptions & { timeout: number } {
  const close = (): void => void stream.destroy();
  stream.on("error", close);
  return {
    post: (message) =>
      stream.writableLength > MAX_LINE_BYTES ? close() : stream.write(`${JSON.stringify(message)}\n`),
    on(receive) {
      const deliver = async (line: string): Promise<void> => receive(JSON.parse(line));
      onLines(stream, (line) => deliver(line).catch(close), { maxBytes: MAX_LINE_BYTES });
    },
    off: close,
    // A call may wait for a human.
    timeout: -1,
  };
}
