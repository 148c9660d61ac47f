import { createHash } from "node:crypto";

/** Several agents may use one account on a host, and each is shown only its own. */
export const suffixOf = (principal: string): string =>
  `_${createHash("sha256").update(principal).digest("hex").slice(0, 8)}`;

export const farSessionOf = (principal: string, name: string): string => name + suffixOf(principal);
