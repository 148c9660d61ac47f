import { tryOrUndefined } from "../../common/errors.js";
import { formatHost } from "../../policy/network/host-pattern.js";
import type { Destination } from "../../policy/request.js";
import { hostOf } from "../sources/url-destinations.js";

export interface ProxyServer extends Destination {
  readonly protocol: "http" | "https" | "socks4" | "socks5";
  /** What is dialled. Unlike `host`, it tells 127.0.0.1 from ::1. */
  readonly hostname: string;
  readonly login?: { readonly username: string; readonly password: string };
  /** The variable or file that names it. */
  readonly source: string;
}

/** A variable whose value is no proxy's URL. What would go through it fails, instead of going out directly. */
export interface BadProxy {
  readonly badSource: string;
}

/** What the daemon tells the egress proxy about one sandbox. */
export interface CorporateProxySettings {
  /** For port 80, for port 443, and for the others. */
  readonly routes: Readonly<Partial<Record<"http" | "https" | "other", ProxyServer | BadProxy>>>;
  readonly noProxy: string;
  /** Every proxy that the user's variables and files name. No program gets a connection of its own to one. */
  readonly servers: readonly ProxyServer[];
  /** The CAs that may vouch for an `https://` proxy, besides Node's. */
  readonly caFiles: readonly string[];
}

const PROTOCOLS = new Map<string, ProxyServer["protocol"]>([
  ["http", "http"],
  ["https", "https"],
  ["socks4", "socks4"],
  ["socks4a", "socks4"],
  ["socks", "socks5"],
  ["socks5", "socks5"],
  ["socks5h", "socks5"],
]);
const DEFAULT_PORTS = { http: 80, https: 443, socks4: 1080, socks5: 1080 };

/** People leave out the scheme, and write `@`, `#` or `/` in a password unescaped. */
const PROXY_URL = /^(?:(\w+):\/\/|(?!\w+:\/\/))(?:(.*)@)?([^@/]+)(?:\/[^@]*)?$/s;

const decoded = (text: string): string => tryOrUndefined(() => decodeURIComponent(text)) ?? text;

/** The user and password in a proxy's URL, as they are written, with the `@`. Empty if there are none. */
export const userInfoOf = (url: string): string => /^(?:\w+:\/\/)?(.*@)?/s.exec(url.trim())?.[1] ?? "";

export function parseProxyUrl(text: string, source: string): ProxyServer | undefined {
  const [, scheme = "http", userInfo, authority] = PROXY_URL.exec(text.trim()) ?? [];
  const protocol = PROTOCOLS.get(scheme.toLowerCase());
  // With an unknown scheme, URL keeps every port.
  const url = authority ? tryOrUndefined(() => new URL(`proxy://${authority}`)) : undefined;
  const host = url && hostOf(url);
  if (!protocol || !url || !host) return undefined;
  const [username = "", ...password] = userInfo?.split(":") ?? [];
  return {
    protocol,
    host,
    hostname: url.hostname.replace(/^\[|\]$/g, "").toLowerCase(),
    port: Number(url.port || DEFAULT_PORTS[protocol]),
    ...(userInfo && { login: { username: decoded(username), password: decoded(password.join(":")) } }),
    source,
  };
}

export const describeProxy = (server: ProxyServer): string => `the proxy ${formatHost(server)} (${server.source})`;
