import type { AuditLog } from "../../audit/write/audit-log.js";
import { digestOf } from "../../common/digests.js";
import type { Policy } from "../../policy/policy.js";
import { LISTS, type McpListName } from "../../upstream/types.js";
import type { Client } from "../client.js";
import { ProxiedUpstream, type ProxyParts, recordedTools } from "./proxied-upstream.js";
import { resolveUpstream } from "./resolved-upstream.js";

type ListWatcher = (list: McpListName) => void;

interface ClientServers {
  readonly policy: Policy;
  readonly servers: ReadonlyMap<string, ProxiedUpstream>;
}

const NONE: ClientServers["servers"] = new Map();

/** Everything that a server's sandbox is built from, so that no client gets one that was started under a weaker policy. */
function sandboxInputsOf({ principal, account, workspace, home, policy: { level, paths, settings } }: Client): unknown {
  const { processes, memory_mb } = settings.limits;
  const globs = Object.values(paths).map((entries: Policy["paths"]["hide"]) => entries.map(({ glob }) => glob));
  return [principal, account?.uid, workspace, home, level, globs, processes, memory_mb, settings.sandbox];
}

/** The servers of each client. One starts on the first listing or call, and ends with its principal's last client. */
export class Upstreams {
  readonly #running = new Map<string, ProxiedUpstream>();
  readonly #serversByClient = new Map<Client, ClientServers>();
  readonly #watchers = new Map<Client, Set<ListWatcher>>();
  readonly #stopping = new Set<Promise<void>>();
  readonly #released = new WeakSet<Client>();
  readonly #parts: ProxyParts;
  #isClosed = false;
  #isFrozen = false;

  constructor(
    parts: Omit<ProxyParts, "onChanged">,
    private readonly audit: AuditLog,
  ) {
    this.#parts = { ...parts, onChanged: ({ clients }, list) => this.#announce(clients, [list]) };
  }

  /** The client's servers by name, started if need be. */
  of(client: Client): ClientServers["servers"] {
    const { policy } = client;
    const before = this.#serversByClient.get(client);
    if (before?.policy === policy) return before.servers;
    if (this.#isClosed || this.#released.has(client) || (!before && policy.upstreams.length === 0)) return NONE;
    if (this.#isFrozen) return before?.servers ?? NONE;
    const servers = new Map<string, ProxiedUpstream>();
    for (const upstream of policy.upstreams) {
      const resolved = resolveUpstream(upstream, client);
      const key = digestOf([upstream.name, upstream.isFromProject, resolved, sandboxInputsOf(client)]);
      const server =
        this.#running.get(key) ?? client.runAsUser(() => new ProxiedUpstream(client, upstream, resolved, this.#parts));
      this.#running.set(key, server);
      server.clients.add(client);
      servers.set(upstream.name, server);
    }
    this.#serversByClient.set(client, { policy, servers });
    client.onPolicyChange = () => void this.of(client);
    for (const server of before?.servers.values() ?? []) {
      if (servers.get(server.name) !== server) this.#leave(server, client, "the policy changed");
    }
    if (before) this.#announce([client], LISTS);
    return servers;
  }

  /** Reports changes to the client's lists. Returns the function that unsubscribes. */
  watch(client: Client, watcher: ListWatcher): () => void {
    const watchers = this.#watchers.get(client) ?? new Set();
    if (!this.#released.has(client)) this.#watchers.set(client, watchers.add(watcher));
    return () => void watchers.delete(watcher);
  }

  release(client: Client, cause = "its last client left"): void {
    this.#released.add(client);
    for (const server of this.#serversByClient.get(client)?.servers.values() ?? []) this.#leave(server, client, cause);
    this.#serversByClient.delete(client);
    this.#watchers.delete(client);
  }

  /** Throws if the record cannot be written. */
  recordTrust(upstream: string, by: string, tools: readonly { readonly name: string }[]): void {
    const names = recordedTools(tools.map(({ name }) => name));
    this.audit.append({ type: "upstream", state: "trusted", upstream, by, tools: names });
  }

  /** A freeze cancels calls, and no new server starts until it ends. */
  setFrozen(isFrozen: boolean): void {
    this.#isFrozen = isFrozen;
    if (isFrozen) this.#cancelCalls();
    else {
      const lacksServers = (client: Client): boolean =>
        client.policy.upstreams.length > 0 && this.#serversByClient.get(client)?.policy !== client.policy;
      this.#announce([...this.#watchers.keys()].filter(lacksServers), LISTS);
    }
  }

  #cancelCalls(): void {
    for (const { calls } of this.#running.values()) for (const { stop } of calls) stop.abort("All agents are frozen.");
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const client of this.#serversByClient.keys()) this.release(client, "the daemon stopped");
    await Promise.all(this.#stopping);
  }

  #leave(server: ProxiedUpstream, client: Client, cause: string): void {
    server.clients.delete(client);
    const [other] = server.clients;
    if (other) {
      if (server.client === client) server.client = other;
      return;
    }
    for (const [key, running] of this.#running) if (running === server) this.#running.delete(key);
    const stopped: Promise<void> = server.server.stop(cause).finally(() => this.#stopping.delete(stopped));
    this.#stopping.add(stopped);
  }

  #announce(clients: Iterable<Client>, lists: readonly McpListName[]): void {
    for (const client of clients) {
      for (const watcher of this.#watchers.get(client) ?? []) for (const list of lists) watcher(list);
    }
  }
}
