// Keeps the corporate proxy's password out of a sandbox. The egress proxy logs in for its programs.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../common/digests.js";
import type { Broker, BrokerSite } from "../../credentials/broker.js";
import { readTextOrEmpty, realPathOf } from "../../sandbox/disk.js";
import type { CorporateProxySettings } from "./proxy-server.js";
import { userProxiesOf } from "./user-proxies.js";

export interface ProxyBroker extends Broker {
  readonly settings?: CorporateProxySettings;
}

export const readablePasswordNote = (path: string): string =>
  `Under Landlock, programs can read the proxy's password in ${path}.`;

const close = (): void => undefined;

/** On the open network, programs use the proxy themselves. Only a token broker needs to see what they send to it. */
function onOpenNetwork({ owner }: BrokerSite, others: readonly Broker[]): ProxyBroker {
  const settings = others.some(({ ports }) => ports?.length) ? userProxiesOf(owner).settings : undefined;
  if (!settings) return { close };
  const servers = settings.servers.filter(({ protocol }) => protocol === "http" || protocol === "socks5");
  return { settings: { ...settings, routes: {}, servers }, ports: servers.map(({ port }) => port), close };
}

/** `others` are the sandbox's other brokers, which may already show a copy of the same file. */
export function startProxyBroker(site: BrokerSite, others: readonly Broker[]): ProxyBroker {
  if (!site.isNetworkGated) return onOpenNetwork(site, others);
  const { settings, env, loginsInFiles } = userProxiesOf(site.owner);
  const visible = [...loginsInFiles].filter(([path]) => site.zones.isVisible(realPathOf(path) ?? path));
  if (!site.hasMounts) return { settings, env, gaps: visible.map(([path]) => readablePasswordNote(path)), close };
  const replaced = visible.flatMap(([path, logins]) => {
    const real = realPathOf(path) ?? path;
    const other = others.flatMap((broker) => broker.replaced ?? []).find((one) => realPathOf(one.path) === real);
    if (other && !other.source) return [];
    const source = other?.source ?? join(site.folder, `proxy-${sha256(real).slice(0, 16)}`);
    const text = readTextOrEmpty(other?.source ?? real);
    writeFileSync(
      source,
      logins.reduce((rest, login) => rest.replaceAll(login, ""), text),
      { mode: 0o600 },
    );
    return other ? [] : [{ path, source }];
  });
  return { settings, env, replaced, close };
}
