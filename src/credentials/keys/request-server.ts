// The socket of a key broker. As in the SSH agent protocol, each message starts with its length in four bytes.
import { once } from "node:events";
import { closeSync, constants, openSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf } from "../../common/errors.js";
import { formatBytes } from "../../common/text/format.js";
import { peerCredentials } from "../../sandbox/supervisor/binary.js";
import type { BrokerSite } from "../broker.js";

const LENGTH_BYTES = 4;

/** Its message is for the agent. */
export class Refusal extends Error {}

export function framed(message: Buffer): Buffer {
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt32BE(message.length);
  return Buffer.concat([length, message]);
}

/** Reads no further while the caller works on a message, so a fast sender costs no memory. */
export async function* messagesIn(chunks: AsyncIterable<Buffer>, maxBytes: number): AsyncGenerator<Buffer> {
  const header = Buffer.alloc(LENGTH_BYTES);
  let target = header;
  let filled = 0;
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length || filled === target.length; ) {
      // Keeping the chunks instead would cost an object for each byte of a slow sender.
      const copied = chunk.copy(target, filled, at);
      at += copied;
      filled += copied;
      if (filled < target.length) break;
      filled = 0;
      if (target === header) {
        const length = header.readUInt32BE();
        if (length > maxBytes) throw new Refusal(`a message has more than ${formatBytes(maxBytes)}.`);
        target = Buffer.alloc(length);
      } else {
        yield target;
        target = header;
      }
    }
  }
}

/** The program at the other end of one connection. */
export interface Peer {
  /** Aborted when it hangs up, which withdraws its question. */
  readonly signal: AbortSignal;
  pid(): Promise<number | undefined>;
}

export interface Protocol {
  /** What the agent knows the broker as. */
  readonly title: string;
  readonly socketName: string;
  readonly maxMessageBytes: number;
  readonly maxConnections: number;
  /** Gives the function that answers this connection's requests, one at a time. */
  accept(peer: Peer): (request: Buffer) => Promise<Buffer>;
  refusal(sentence: string): Buffer;
}

function peerOf(site: BrokerSite, socket: Socket): Peer {
  const hangUp = new AbortController();
  socket.on("error", () => undefined).once("close", () => hangUp.abort());
  let pid: Promise<number | undefined> | undefined;
  async function askKernel(): Promise<number | undefined> {
    const credentials = await peerCredentials(socket).catch(() => undefined);
    // Node stops reading a socket that a child has been given, and would miss the hang-up.
    socket.read(0);
    return credentials?.pid || undefined;
  }
  return {
    signal: hangUp.signal,
    async pid() {
      // Under Landlock the supervisor connects for the program.
      if (site.hasMounts) pid ??= askKernel();
      return pid;
    },
  };
}

async function serve(site: BrokerSite, protocol: Protocol, socket: Socket): Promise<void> {
  const peer = peerOf(site, socket);
  const answer = protocol.accept(peer);
  function explain(error: unknown): string {
    const sentence = `${protocol.title} ${error instanceof Refusal ? "refused" : "failed"}: ${messageOf(error)}`;
    if (error instanceof Refusal || !peer.signal.aborted) site.explain(sentence);
    return sentence;
  }
  try {
    for await (const request of messagesIn(socket, protocol.maxMessageBytes)) {
      const reply = await answer(request).catch((error) => protocol.refusal(explain(error)));
      await new Promise((resolve) => socket.write(framed(reply), resolve));
      // Requests that arrive together would otherwise hold up the daemon until the last is answered.
      await nextTurn();
    }
  } catch (error) {
    if (error instanceof Refusal) explain(error);
  }
  socket.destroy();
}

/** Listens in the site's folder, and resolves to the function that stops it. */
export async function serveRequests(site: BrokerSite, protocol: Protocol): Promise<() => void> {
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
    void serve(site, protocol, socket);
  });
  server.maxConnections = protocol.maxConnections;
  server.on("drop", () =>
    site.explain(`${protocol.title} refused: it serves ${protocol.maxConnections} programs at once. Run fewer.`),
  );
  // The folder's own path may be too long for a socket address.
  const folder = openSync(site.folder, constants.O_DIRECTORY);
  const address = `/proc/self/fd/${folder}/${protocol.socketName}`;
  try {
    rmSync(address, { force: true });
    await once(server.listen(address).unref(), "listening");
  } catch (error) {
    closeSync(folder);
    throw error;
  }
  server.on("error", () => undefined);
  return () => {
    if (!server.listening) return;
    server.close();
    closeSync(folder);
    for (const socket of sockets) socket.destroy();
  };
}
