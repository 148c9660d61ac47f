// Talks to a real agent: one of the user's, or a private one that holds a key file for one signature.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readlinkSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { quote } from "shell-quote";
import { O_PATH } from "../../common/fs/regular-files.js";
import { SYSTEM_PATH } from "../../common/locations.js";
import { childStdio, runChild } from "../../common/process/children.js";
import type { BrokerSite } from "../broker.js";
import { framed, messagesIn, Refusal } from "../keys/request-server.js";
import { MAX_MESSAGE_BYTES } from "./agent-messages.js";

/** The agent ends when its shell's input does, so also when the daemon is killed. */
const PRIVATE_AGENT = '"$1" -D -s -a agent & exec >&-; read -r _; kill $!; wait';

/** Sends each request after the last one's reply, and resolves to the final reply. */
export async function askAgent(
  site: BrokerSite,
  path: string,
  requests: readonly Buffer[],
  signal: AbortSignal,
): Promise<Buffer> {
  signal.throwIfAborted();
  const descriptor = openSync(path, O_PATH);
  try {
    const address = `/proc/self/fd/${descriptor}`;
    // Under Landlock, the usual socket in /tmp could be swapped for a symlink to any other.
    if (site.owner.agentCanChange(path) && readlinkSync(address) !== path) throw new Error(`${path} is a symlink`);
    const socket = connect({ path: address, signal }).on("error", () => undefined);
    const [first, ...rest] = requests;
    if (first) socket.write(framed(first));
    for await (const reply of messagesIn(socket, MAX_MESSAGE_BYTES)) {
      const next = rest.shift();
      if (!next) return reply;
      socket.write(framed(next));
    }
    throw new Error("the user's SSH agent hung up.");
  } finally {
    closeSync(descriptor);
  }
}

export async function askWithKeyFile(
  site: BrokerSite,
  file: string,
  request: Buffer,
  signal: AbortSignal,
): Promise<Buffer> {
  const [agentProgram, addProgram] = ["ssh-agent", "ssh-add"].map((name) => site.owner.trustedProgram(name));
  if (!agentProgram || !addProgram) throw new Refusal("ssh-agent and ssh-add are not on the client's PATH.");
  const cwd = mkdtempSync(join(site.owner.runFolder, "ssh-agent-"));
  const env = { PATH: SYSTEM_PATH, SSH_AUTH_SOCK: "agent", SSH_ASKPASS_REQUIRE: "never" };
  const stdio = childStdio("pipe", "pipe", "ignore");
  const shell = spawn("/bin/sh", ["-c", PRIVATE_AGENT, "sh", agentProgram], { cwd, env, stdio });
  try {
    await once(shell, "spawn");
    // It prints its variables once it listens.
    if (shell.stdout) await once(shell.stdout, "readable", { signal });
    const { code } = await runChild(addProgram, ["-q", "-k", file], { cwd, env, signal });
    if (code !== 0) {
      throw new Refusal(`OpenSSH cannot load the key file. Ask the user to check \`ssh-add ${quote([file])}\`.`);
    }
    return await askAgent(site, join(cwd, "agent"), [request], signal);
  } finally {
    shell.stdin?.destroy();
    shell.stdout?.resume();
    rmSync(cwd, { recursive: true, force: true });
  }
}
