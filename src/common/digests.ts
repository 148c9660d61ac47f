import { hash } from "node:crypto";

export const sha256 = (content: string | Buffer): string => hash("sha256", content);

/** Hashes the value's JSON, so key order matters. */
export const digestOf = (value: unknown): string => sha256(JSON.stringify(value));
