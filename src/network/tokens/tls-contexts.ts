import { createPrivateKey, type KeyObject } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { hostCertificate, keyPemOf, newKey } from "../../credentials/tokens/trust/certificates.js";

const MAX_KEPT = 256;
const DAY_MS = 86_400_000;

export interface Identity {
  readonly key: string;
  readonly cert: string;
}

const identities = new Map<string, Identity>();
const contexts = new Map<string, SecureContext>();
let hostKey: KeyObject | undefined;

function cached<T>(cache: Map<string, T>, key: string, create: () => T): T {
  const value = cache.get(key) ?? create();
  cache.delete(key);
  cache.set(key, value);
  if (cache.size > MAX_KEPT) cache.delete(cache.keys().next().value as string);
  return value;
}

/** The names under which a program may know a destination. */
export const namesOf = (host: string): string[] => (host === "localhost" ? [host, "127.0.0.1", "::1"] : [host]);

/** With which the proxy answers as `host`. Its certificate is made again each day, long before it expires. */
export function identityFor(authorityFile: string, host: string): Identity {
  const authority = readFileSync(authorityFile, "utf8");
  return cached(identities, JSON.stringify([authority, host, Math.floor(Date.now() / DAY_MS)]), () => {
    hostKey ??= newKey();
    return { key: keyPemOf(hostKey), cert: hostCertificate(createPrivateKey(authority), hostKey, namesOf(host)) };
  });
}

/** With which the proxy verifies the real host. The user's Node programs also trust the CAs that Node comes with. */
export const clientContext = (rootsFile: string): SecureContext =>
  cached(contexts, rootsFile, () =>
    createSecureContext({ ca: [...rootCertificates, readFileSync(rootsFile, "utf8")] }),
  );
