import { randomBytes } from "node:crypto";

/** Short enough to type, and random so that an id from an earlier daemon matches nothing in this one. */
export const newId = (prefix: string): string => `${prefix}-${randomBytes(4).toString("hex")}`;
