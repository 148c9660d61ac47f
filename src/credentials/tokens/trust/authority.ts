// The CA under which the proxy answers for token hosts. Only sandboxes trust it, and none can read its key.
import { X509Certificate } from "node:crypto";
import { join } from "node:path";
import { tryOrUndefined } from "../../../common/errors.js";
import { replacePrivateFile } from "../../../common/fs/private-files.js";
import { readText } from "../owner-files.js";
import { lastResult } from "./last-result.js";
import { certificatesIn } from "./pem.js";

/** A terminal that opens now must not outlive its CA. */
const MIN_VALID_MS = 365 * 86_400_000;

export interface Authority {
  readonly file: string;
  readonly certificate: string;
}

const lastParsed = lastResult<X509Certificate>();

function stored(file: string): Authority | undefined {
  return tryOrUndefined(() => {
    const [certificate = ""] = certificatesIn(readText(file));
    const { validFrom, validTo } = lastParsed(certificate, () => new X509Certificate(certificate));
    const isValid = Date.parse(validFrom) < Date.now() && Date.parse(validTo) > Date.now() + MIN_VALID_MS;
    return isValid ? { file, certificate } : undefined;
  });
}

/** It is made once and kept, so terminals in tmux still trust it after a restart. */
export async function authorityIn(runFolder: string): Promise<Authority> {
  const file = join(runFolder, "token-ca.pem");
  const found = stored(file);
  if (found) return found;
  const { authorityCertificate, keyPemOf, newKey } = await import("./certificates.js");
  // Another terminal may have made it meanwhile.
  const latest = stored(file);
  if (latest) return latest;
  const key = newKey();
  const certificate = authorityCertificate(key);
  replacePrivateFile(file, keyPemOf(key) + certificate);
  return { file, certificate };
}
