import { constants, openSync } from "node:fs";
import { Socket } from "node:net";
import { GateError } from "../../../common/errors.js";
import { drainDescriptor, sharedBufferOptions } from "../../../common/fs/descriptor-reads.js";
import { runSystemTool } from "./descriptors.js";

/** A named pipe that receives a terminal's stderr. */
export interface ErrorPipe {
  drain(): void;
  close(): void;
}

export async function makeErrorPipe(path: string): Promise<void> {
  if ((await runSystemTool("mkfifo", ["-m", "600", path])) !== undefined) return;
  throw new GateError("unavailable", {
    what: "No terminal was opened.",
    why: `mkfifo could not make the pipe for stderr at ${path}.`,
    next: "Open it without separate_streams.",
  });
}

export function openErrorPipe(path: string, deliver: (bytes: Buffer) => void): ErrorPipe {
  // Open for writing too, so that the pipe does not end with each command.
  const fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  const socket = new Socket({ fd, writable: false, ...sharedBufferOptions(deliver) }).on("error", () => {}).resume();
  return {
    drain: () => void (socket.destroyed || drainDescriptor(fd, deliver)),
    close: () => void socket.destroy(),
  };
}
