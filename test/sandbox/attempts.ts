import { once } from "node:events";
import { createServer } from "node:net";
import { onCleanup } from "../support/cleanup.js";
import { writeFiles } from "../support/scratch.js";

export const KEY = "a-test-key-that-opens-nothing";

/** Prints for each line of Python whether it worked. The lines are in a file, so no rule sees them. */
const ATTEMPTS = [
  "import fcntl, os, socket, sys, termios",
  "def reach(address, family=socket.AF_UNIX): socket.socket(family).connect(address)",
  "for line in open('attempts').read().splitlines():",
  "    try: exec(line); print('worked')",
  "    except (OSError, MemoryError, AssertionError): print('refused')",
].join("\n");

export async function attempt({ workspace }, run, lines) {
  writeFiles(workspace, { attempts: lines.join("\n"), "attempt.py": ATTEMPTS });
  const { output, ...result } = await run("python3 attempt.py");
  if (output === undefined) throw new Error(JSON.stringify(result));
  return Object.fromEntries(lines.map((line, at) => [line, output.split("\n")[at] ?? output]));
}

export const all = (lines, verdict) => Object.fromEntries(lines.map((line) => [line, verdict]));

export async function listener(address) {
  const server = createServer((socket) => socket.end());
  await once(server.listen({ ...address, writableAll: address.path?.startsWith("/") }), "listening");
  onCleanup(() => server.close());
  return server.address();
}
