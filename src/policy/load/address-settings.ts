// Settings whose value is a network address. A URL may contain a credential, so no message quotes one.
import { MAX_PORT } from "../network/host-pattern.js";
import type { Settings } from "../policy.js";

const URL_KEYS = [
  "audit.forward_url",
  "approval.webhook",
  "console.url",
  "http.url",
  "http.jwt_keys_url",
  "limits.redis",
];
const MASK = "***";

export function addressError(key: string, value: unknown): string | undefined {
  const text = String(value);
  if (key.endsWith(".listen") && Number(text.split(":").at(-1)) > MAX_PORT) {
    return `The port in ${key} must be at most ${MAX_PORT}.`;
  }
  if (!URL_KEYS.includes(key)) return undefined;
  const scheme = key === "limits.redis" ? "redis" : "http";
  if (!new RegExp(`^${scheme}s?://\\S+$`, "i").test(text) || !URL.canParse(text)) {
    return `${key} must be a URL that starts with ${scheme}:// or ${scheme}s://, with no spaces.`;
  }
  const { href, origin } = new URL(text);
  return key.endsWith(".url") && href !== `${origin}/`
    ? `${key} must be an origin, such as "https://gate.example.com", with no user, path or query.`
    : undefined;
}

/** Chat services put a webhook's secret in its path. */
export function maskedValue(key: string, value: unknown): unknown {
  if (!URL_KEYS.includes(key) || typeof value !== "string") return value;
  const { protocol, username, password, host, pathname, search } = new URL(value);
  const path = pathname === "/" ? "" : key === "approval.webhook" ? `/${MASK}` : pathname;
  return `${protocol}//${username || password ? `${MASK}@` : ""}${host}${path}${search && `?${MASK}`}`;
}

export const maskedSettings = (settings: Settings): object =>
  Object.fromEntries(
    Object.entries(settings).map(([table, values]) => [
      table,
      Object.fromEntries(Object.entries(values).map(([name, value]) => [name, maskedValue(`${table}.${name}`, value)])),
    ]),
  );
