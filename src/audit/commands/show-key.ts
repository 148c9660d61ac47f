import { existsSync } from "node:fs";
import { GateError } from "../../common/errors.js";
import type { Locations } from "../../common/locations.js";
import { print, printJson } from "../../common/output.js";
import { KeyHistory } from "../keys/key-history.js";
import { publicKeyFileIn, readPrivateKey, readPublicKey } from "../keys/key-pair.js";
import { handoverFileIn } from "../keys/key-rotation.js";

export function showKey({ keys }: Locations, { json }: { json?: boolean }): void {
  const file = publicKeyFileIn(keys);
  const key = readPrivateKey(keys)?.publicKey ?? (existsSync(file) ? readPublicKey(file) : undefined);
  if (!key) {
    const next = "One is made at the daemon's first start.";
    throw new GateError("not_found", { what: `There is no audit key in ${keys}.`, next });
  }
  const earlier = KeyHistory.find([handoverFileIn(keys)], key).keys.filter((other) => !other.equals(key));
  if (json) printJson({ id: key.id, pem: key.pem, earlier: earlier.map(({ id, pem }) => ({ id, pem })) });
  else print(key.pem.trimEnd());
}
