import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync } from "node:fs";
import { join } from "node:path";
import { ReadStream } from "node:tty";
import { onCleanup } from "../cleanup.js";
import { transcript } from "../daemon/site.js";
import { scratchFolder } from "../scratch.js";

/** A socat pair of pseudo-terminals. The product opens `device`, and the test plays the board at the other end. */
export async function serialLine() {
  const folder = scratchFolder();
  const [device, peer] = ["ttyTEST", "peer"].map((name) => join(folder, name));
  const socat = spawn("socat", ["-d", "-d", ...[device, peer].map((link) => `pty,raw,echo=0,link=${link}`)]);
  const gone = once(socat, "close");
  const unplug = () => socat.kill() && gone;
  onCleanup(unplug);
  const log = transcript();
  socat.stderr.on("data", log.add);
  await log.next(/starting data transfer/);
  const descriptor = openSync(peer, constants.O_RDWR | constants.O_NOCTTY | constants.O_NONBLOCK);
  const board = new ReadStream(descriptor, { writable: true }).on("error", () => {});
  onCleanup(() => {
    board.destroy();
    closeSync(descriptor);
  });
  const heard = transcript();
  board.on("data", heard.add);

  /** Echoes as a router's console does, and answers each line. */
  function actAsConsole(answer, prompt = "Router#") {
    let line = "";
    board.on("data", (bytes) => {
      for (const key of bytes.toString()) {
        if (key === "\r") board.write(`\r\n${line ? `${answer(line)}\r\n` : ""}${prompt}`);
        else board.write(key);
        line = key === "\r" ? "" : line + key;
      }
    });
  }
  return { device, heard, unplug, actAsConsole, print: (bytes) => board.write(bytes) };
}
