import { spawn } from "node:child_process";
import type { Duplex } from "node:stream";
import { type BirpcReturn, createBirpc } from "birpc";
import { type Account, runAsUser } from "../common/impersonation.js";
import { builtFile } from "../common/package-info.js";
import { childStdio } from "../common/process/children.js";
import { CHANNEL_DESCRIPTOR, channelOver } from "./channel.js";
import { type DaemonCalls, PROXY_EVENTS, type ProxyCalls } from "./protocol.js";

/** Half of the pool may run getaddrinfo, so the default would let two slow look-ups hold up all others. */
const ENVIRONMENT = { UV_THREADPOOL_SIZE: "32" };
/** Connections are too few for V8 to compile their code by itself. */
const NODE_FLAGS = ["--always-sparkplug"];
const MAX_ERROR_CHARS = 2000;

export type ProxyProcess = BirpcReturn<ProxyCalls, DaemonCalls>;

/**
 * Starts the egress proxy with only that user's rights. Traffic and its parsers are in that process, so that neither can
 * stall or subvert the daemon. It exits when the daemon does.
 */
export function startProxy(
  account: Account | undefined,
  calls: DaemonCalls,
  onExit: (errors: string) => void,
): ProxyProcess {
  return runAsUser(account, () => {
    const stdio = childStdio("ignore", "ignore", "pipe");
    stdio[CHANNEL_DESCRIPTOR] = "pipe";
    const child = spawn(process.execPath, [...NODE_FLAGS, builtFile("network/proxy.js")], {
      stdio,
      env: ENVIRONMENT,
      cwd: "/",
    });
    let errors = "";
    child.stderr?.on("data", (text) => {
      errors = `${errors}${text}`.slice(-MAX_ERROR_CHARS);
    });
    const channel = channelOver(child.stdio[CHANNEL_DESCRIPTOR] as Duplex);
    const proxy = createBirpc<ProxyCalls, DaemonCalls>(calls, { ...channel, eventNames: PROXY_EVENTS });
    const end = (why: string): void => {
      if (proxy.$closed) return;
      proxy.$close(new Error(`the egress proxy has ended: ${why}`));
      onExit(why);
    };
    child.on("error", ({ message }) => end(message));
    child.on("close", (code, signal) => end(errors.trim() || signal || `exit code ${code}`));
    return proxy;
  });
}
