// The resolver's settings in a sandbox. Every name must go to the stub as it was typed, or its connection could not be
// judged by name. The host's own search list and hosts file apply when the proxy resolves it.
import { writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import type { Broker, BrokerSite } from "../credentials/broker.js";
import { readTextOrEmpty } from "../sandbox/disk.js";
import { RESOLVER_ADDRESS } from "./stub-addresses.js";

const LOOPBACK_ENTRY = /^[ \t]*(?:127\.[\d.]+|::1)[ \t].*$/gm;
/** Each is judged, and a block list gives one address thousands of names. */
const MAX_HOSTS_NAMES = 32;

/** Programs listen on the address of the machine's own name, so that must be one that the sandbox has. */
function hostsInside(): string {
  const entries = readTextOrEmpty("/etc/hosts").match(LOOPBACK_ENTRY) ?? [];
  const names = new Set(entries.flatMap((entry) => entry.replace(/#.*/, "").split(/\s+/)));
  const missing = ["localhost", hostname()].filter((name) => !names.has(name));
  return `${[...entries, ...missing.map((name) => `127.0.0.1 ${name}`)].join("\n")}\n`;
}

/** Without mounts, a program reads the host's own hosts file, and then connects to an address with no look-up. */
export function namesInHostsFile(address: string): string[] {
  const lines = readTextOrEmpty("/etc/hosts").toLowerCase().split("\n");
  const entries = lines
    .filter((line) => line.includes(address))
    .map((line) => line.replace(/#.*/, "").trim().split(/\s+/));
  const names = entries.flatMap(([first, ...rest]) => (first === address ? rest : []));
  return names.filter((name) => name !== "localhost" && /^[\w.-]{1,253}$/.test(name)).slice(0, MAX_HOSTS_NAMES);
}

export function useStubResolver({ folder, hasMounts }: Pick<BrokerSite, "folder" | "hasMounts">): Broker {
  const close = (): void => undefined;
  // The supervisor redirects the queries. With `ndots:0`, no search domain is tried first.
  if (!hasMounts) return { env: { RES_OPTIONS: "ndots:0" }, close };
  // The stub has no IPv6 address to give, so glibc need not ask for one.
  const files = { "resolv.conf": `nameserver ${RESOLVER_ADDRESS}\noptions no-aaaa\n`, hosts: hostsInside() };
  const replaced = Object.entries(files).map(([name, text]) => {
    writeFileSync(join(folder, name), text, { mode: 0o600 });
    return { path: join("/etc", name), source: join(folder, name) };
  });
  return { replaced, close };
}
