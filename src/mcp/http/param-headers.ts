// Since revision 2026-07-28 a tool's schema can have an argument repeated in a header, for proxies to route by. A proxy
// that routed by a header which differs from the body would be misled. The SDK checks this only for tools it registered.
import type { IncomingHttpHeaders } from "node:http";

const ENCODED = /^=\?base64\?(.*)\?=$/;
const DECIMAL = /^-?\d+(?:\.\d+)?$/;

/** Undefined for Base64 that is not canonical. */
function decoded(header: string): string | undefined {
  const base64 = ENCODED.exec(header)?.[1];
  if (base64 === undefined) return header;
  const text = Buffer.from(base64, "base64").toString();
  return Buffer.from(text).toString("base64") === base64 ? text : undefined;
}

function repeats(header: IncomingHttpHeaders[string], value: unknown): boolean {
  const text = typeof header === "string" ? decoded(header) : undefined;
  if (text === undefined || typeof value === "object") return false;
  return typeof value === "number" && DECIMAL.test(text) ? Number(text) === value : text === String(value);
}

/** The name of a header that `schema` asks for, and that is missing or does not repeat its argument. */
export function mismatchedHeader(schema: unknown, value: unknown, headers: IncomingHttpHeaders): string | undefined {
  if (value === undefined || value === null) return undefined;
  const { properties, "x-mcp-header": name } = Object(schema);
  if (typeof name === "string" && !repeats(headers[`mcp-param-${name.toLowerCase()}`], value))
    return `Mcp-Param-${name}`;
  return Object.entries(properties ?? {})
    .filter(([key]) => typeof value === "object" && Object.hasOwn(value, key))
    .map(([key, inner]) => mismatchedHeader(inner, (value as Record<string, unknown>)[key], headers))
    .find((header) => header !== undefined);
}
