import { hash } from "node:crypto";

export const sha256 = (content: string | Buffer): string => hash("sha256", content);

/** Of the value's JSON, so the order of its keys counts. */
export const digestOf = (value: unknown): string => sha256(JSON.stringify(value));
