import { GateError } from "../common/errors.js";

/** Comparing, storing and sending a value all recurse to its depth. */
const MAX_DEPTH = 200;

type Mask = (text: string) => string;

const isBinary = (key: string, container: object): boolean =>
  (key === "blob" && "uri" in container) || (key === "data" && "mimeType" in container);

/** Long enough that by chance it contains what looks like a token, and a mask there would break it. */
const isLongBase64 = (text: string): boolean => text.length > 4096 && !/[^A-Za-z0-9+/=]/.test(text);

/** A file of secrets can be fetched as an image. */
function maskedBytes(text: string, mask: Mask): string {
  const base64 = isLongBase64(text) ? text : mask(text);
  const bytes = Buffer.from(base64, "base64").toString("latin1");
  const masked = mask(bytes);
  return masked === bytes ? base64 : Buffer.from(masked, "latin1").toString("base64");
}

/** A copy of a JSON value with every text masked, keys included. Throws if it is nested too deeply. */
export function redactJson<Value>(value: Value, mask: Mask): Value {
  const copy = (inner: unknown, depth: number): unknown => {
    if (typeof inner === "string") return mask(inner);
    if (typeof inner !== "object" || inner === null) return inner;
    if (depth > MAX_DEPTH) {
      const what = `The server sent a value that is nested more than ${MAX_DEPTH} deep.`;
      throw new GateError("limit_reached", { what, next: "No call was repeated." });
    }
    if (Array.isArray(inner)) return inner.map((member) => copy(member, depth + 1));
    const entries = Object.entries(inner).map(([key, member]) => [
      mask(key),
      typeof member === "string" && isBinary(key, inner) ? maskedBytes(member, mask) : copy(member, depth + 1),
    ]);
    return Object.fromEntries(entries);
  };
  return copy(value, 0) as Value;
}
