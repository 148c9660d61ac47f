import { existsSync } from "node:fs";
import { KeyHistory } from "../../audit/keys/key-history.js";
import { publicKeyFileIn, readPrivateKey, readPublicKey } from "../../audit/keys/key-pair.js";
import { handoverFileIn } from "../../audit/keys/key-rotation.js";
import { GateError } from "../../common/errors.js";
import type { Locations } from "../../common/locations.js";
import { callDaemon, connectOrStartDaemon } from "../daemon/human-client.js";
import { print, printJson } from "../output.js";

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

/** Through the daemon, which is the log's only writer. */
export async function rotateKey({ json }: { json?: boolean }): Promise<void> {
  const { key, previous } = await callDaemon(await connectOrStartDaemon(), { op: "rotate-key" });
  if (json) printJson({ key, previous });
  else {
    print(`Key ${key} signs the log from now on. Key ${previous} vouched for it, and its private half is destroyed.`);
    print("Either public key verifies the whole log. `ptygate audit key` prints the new one.");
  }
}
