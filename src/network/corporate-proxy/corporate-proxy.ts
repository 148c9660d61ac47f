// Chooses the way to a destination that the gate has allowed: through the user's proxy, or directly.
import { readFileSync } from "node:fs";
import { isIP, type Socket } from "node:net";
import type { SecureContext } from "node:tls";
import { tryOrUndefined } from "../../common/errors.js";
import { waitAtMost } from "../../common/timers.js";
import { formatHost } from "../../policy/network/host-pattern.js";
import type { Destination } from "../../policy/request.js";
import type { ConnectionVerdict } from "../protocol.js";
import { allowedAddresses, type Connection, connectError, connectTo } from "../proxy/dial.js";
import { classify, type ResolvedAddress, resolveName } from "../proxy/resolve.js";
import { type PlainTarget, plainHttpThrough } from "./absolute-form.js";
import { noProxyMatcher } from "./no-proxy.js";
import { addressesOf, isSocks, ProxyFailure, type ProxyUse, tunnelThrough } from "./proxy-client.js";
import { type BadProxy, type CorporateProxySettings, describeProxy, type ProxyServer } from "./proxy-server.js";
import type { ChosenProxy } from "./stand-in.js";
import { type ProxiedProgram, standIn } from "./stand-in-targets.js";

/** The second is for a connection that can still go directly. */
const TIME_LIMIT_MS = { only: 30_000, first: 5000 };
/** Behind a proxy, queries for outside names may get no answer at all. */
const RESOLVE_MS = 500;
const UNRESOLVED_MS = 60_000;
/** Where package mirrors and other servers commonly speak plain HTTP. */
const OTHER_HTTP_PORTS = [8000, 8080, 8081];

const unresolved = new Set<string>();

/** Empty for a name that only the proxy can resolve. */
async function knownAddresses(host: string): Promise<ResolvedAddress[]> {
  if (isIP(host)) return classify([host]);
  if (host === "localhost" || host.endsWith(".localhost")) return classify(["127.0.0.1"]);
  let found: ResolvedAddress[] | undefined;
  const lookup = resolveName(host).catch(() => []);
  const answered = lookup.then((all) => {
    found = all;
    if (all.length > 0) unresolved.delete(host);
  });
  if (!unresolved.has(host)) await waitAtMost(RESOLVE_MS, answered);
  if (!found && !unresolved.has(host)) {
    unresolved.add(host);
    setTimeout(() => unresolved.delete(host), UNRESOLVED_MS).unref();
  }
  return found ?? [];
}

export class CorporateProxy {
  readonly #isExempt: (destination: Destination) => boolean;
  #cas: Promise<SecureContext> | undefined;

  constructor(private readonly settings: CorporateProxySettings) {
    this.#isExempt = noProxyMatcher(settings.noProxy);
  }

  /** The proxy that a program connects to, by its name or address. The program's own name for it is not resolved. */
  async serverAt({ host, port }: Destination): Promise<ProxyServer | undefined> {
    const onPort = this.settings.servers.filter((server) => server.port === port);
    const named = onPort.find((server) => server.host === host);
    if (named || onPort.length === 0 || !(isIP(host) || host === "localhost")) return named;
    return this.#serverAmong(await knownAddresses(host), port);
  }

  /** While a proxy on this machine is not running, a server on its port would be sent the password. */
  async isReserved(port: number): Promise<boolean> {
    return (await this.serverAt({ host: "localhost", port }))?.login !== undefined;
  }

  /** Answers a program that has connected to `server`. */
  standIn(server: ProxyServer, inside: Socket, program: ProxiedProgram): void {
    standIn(server, inside, program, (...args) => this.dial(...args));
  }

  /** Fails with a ProxyFailure, of which the agent has been told, or as `dial` does. */
  async dial(connection: Connection, verdict: ConnectionVerdict, chosen?: ChosenProxy): Promise<Socket> {
    const { query, own, explain } = connection;
    const direct = async (): Promise<Socket> => {
      const addresses = await allowedAddresses(connection, verdict);
      await this.#refuseProxy(connection, classify(addresses));
      return connectTo(addresses, query.port, own);
    };
    const server = chosen?.server ?? this.#routeOf(query);
    if (!server) return direct();
    const known = await knownAddresses(query.host);
    if (known.some(({ isLocal }) => isLocal)) return direct();
    await this.#refuseProxy(connection, known);
    // The proxy picks the address, so the policy must allow each.
    const judged = known.length > 0 && !isIP(query.host) ? await allowedAddresses(connection, verdict) : known;
    if (judged.length < known.length) return direct();

    const explained = async (error: unknown): Promise<never> => {
      if (error instanceof ProxyFailure) await explain(error.message);
      throw error;
    };
    const isWeb = query.port === 80 || query.port === 443;
    if ("badSource" in server) {
      const why = `${server.badSource} is not the URL of an HTTP, HTTPS or SOCKS proxy. The user must correct it`;
      const failure = new ProxyFailure(`${formatHost(query)} is allowed, but ${why}.`, "EHOSTUNREACH");
      return isWeb ? explained(failure) : direct();
    }
    const use: ProxyUse = { ...chosen, server, own, trustedCas: () => this.#trustedCas() };
    const onlyTunnel = (): Promise<Socket> => tunnelThrough(use, query, TIME_LIMIT_MS.only).catch(explained);
    // ssh and psql know nothing of proxies, so outside they would connect directly.
    const tunnelOrDirect = (): Promise<Socket> =>
      tunnelThrough(use, query, TIME_LIMIT_MS.first).catch((failure) =>
        direct().catch((error) =>
          explain(`${failure.message} A direct connection failed too.`).then(() => Promise.reject(error)),
        ),
      );
    const plain = (scheme: PlainTarget["scheme"], tunnel: PlainTarget["tunnel"]): Promise<Socket> =>
      plainHttpThrough(use, { host: query.host, port: query.port, scheme, explain, tunnel }).catch(explained);

    if (chosen) return chosen.scheme && !isSocks(server) ? plain(chosen.scheme, onlyTunnel) : onlyTunnel();
    if (query.port === 80 && !isSocks(server)) return plain("http", tunnelOrDirect);
    if (isWeb) return onlyTunnel();
    if (known.length > 0 || isSocks(server) || !OTHER_HTTP_PORTS.includes(query.port)) return tunnelOrDirect();
    return tunnelThrough(use, query, TIME_LIMIT_MS.only).catch(() => plain("http", onlyTunnel));
  }

  #routeOf(destination: Destination): ProxyServer | BadProxy | undefined {
    const { http, https, other } = this.settings.routes;
    if (this.#isExempt(destination)) return undefined;
    return destination.port === 80 ? http : destination.port === 443 ? https : other;
  }

  async #serverAmong(addresses: readonly ResolvedAddress[], port: number): Promise<ProxyServer | undefined> {
    for (const server of this.settings.servers.filter((one) => one.port === port)) {
      const own = classify(await addressesOf(server).catch(() => []));
      // A proxy on this machine may listen on all of its addresses.
      const isSame = (one: ResolvedAddress): boolean =>
        own.some(({ address, isLocal }) => address === one.address || (isLocal && one.isLocal));
      if (addresses.some(isSame)) return server;
    }
    return undefined;
  }

  /** An allowed name, or a tunnel through the proxy, must not lead to the proxy: from there, all hosts are open. */
  async #refuseProxy({ query, explain }: Connection, addresses: readonly ResolvedAddress[]): Promise<void> {
    const server = (await this.serverAt(query)) ?? (await this.#serverAmong(addresses, query.port));
    if (!server) return;
    await explain(`${formatHost(query)} leads to ${describeProxy(server)}. Connect to the host itself instead.`);
    throw connectError("EACCES");
  }

  #trustedCas(): Promise<SecureContext> {
    this.#cas ??= import("node:tls").then(({ createSecureContext, rootCertificates }) => {
      const own = this.settings.caFiles.flatMap((file) => tryOrUndefined(() => readFileSync(file, "utf8")) ?? []);
      return createSecureContext({ ca: [...rootCertificates, ...own] });
    });
    return this.#cas;
  }
}
