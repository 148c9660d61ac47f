import {
  createHmac,
  createPrivateKey,
  createPublicKey,
  createSecretKey,
  generateKeyPairSync,
  hkdfSync,
  type KeyObject,
  sign,
  verify,
} from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../common/digests.js";
import { GateError, messageOf, tryOrUndefined } from "../../common/errors.js";
import { makePrivateDirectory, replacePrivateFile } from "../../common/fs/private-files.js";

const PUBLIC_KEY_FILE = "audit.pub";

/** The last member of every line is a trailer: a signature or MAC of the bytes before it. */
const SIGNATURE = { name: "signature", bytes: 64 };
const MAC = { name: "mac", bytes: 32 };
type Trailer = typeof SIGNATURE;

const endingOf = (trailer: Trailer, value: Buffer): string => `,"${trailer.name}":"${value.toString("base64")}"}`;

/** Requires the writer's exact encoding, since base64's unused bits would otherwise let a changed byte pass. */
function splitTrailer(line: Buffer, trailer: Trailer): { body: Buffer; value: Buffer } | undefined {
  const bodyLength = line.length - endingOf(trailer, Buffer.alloc(trailer.bytes)).length;
  if (bodyLength < 0) return undefined;
  const ending = line.toString("latin1", bodyLength);
  const value = Buffer.from(ending.slice(`,"${trailer.name}":"`.length, -2), "base64");
  return ending === endingOf(trailer, value) ? { body: line.subarray(0, bodyLength), value } : undefined;
}

export class PublicKey {
  readonly id: string;
  /** SPKI DER, in base64. */
  readonly encoded: string;

  constructor(private readonly key: KeyObject) {
    const der = key.export({ type: "spki", format: "der" });
    this.id = sha256(der).slice(0, 16);
    this.encoded = der.toString("base64");
  }

  static decode(encoded: string): PublicKey | undefined {
    const der = Buffer.from(encoded, "base64");
    const key = tryOrUndefined(() => createPublicKey({ key: der, format: "der", type: "spki" }));
    return key?.asymmetricKeyType === "ed25519" ? new PublicKey(key) : undefined;
  }

  equals(other: PublicKey): boolean {
    return this.encoded === other.encoded;
  }

  verifyText(text: string, voucher: string): boolean {
    return verify(null, Buffer.from(text), this.key, Buffer.from(voucher, "base64"));
  }

  get pem(): string {
    return this.key.export({ type: "spki", format: "pem" }).toString();
  }

  signed(line: Buffer): boolean {
    const trailer = splitTrailer(line, SIGNATURE);
    return trailer !== undefined && verify(null, trailer.body, this.key, trailer.value);
  }
}

/**
 * Signing every record would be too slow. A MAC is not, and it lets the key's owner distinguish the records that a crash
 * left unsigned from forged ones.
 */
export class PrivateKey {
  readonly publicKey: PublicKey;
  private readonly macKey: KeyObject;

  constructor(private readonly key: KeyObject) {
    this.publicKey = new PublicKey(createPublicKey(key));
    const der = key.export({ type: "pkcs8", format: "der" });
    this.macKey = createSecretKey(Buffer.from(hkdfSync("sha256", der, "", "ptygate audit mac", MAC.bytes)));
  }

  /** `body` is a JSON object that lacks its closing brace. */
  withSignature(body: string): string {
    return body + endingOf(SIGNATURE, sign(null, Buffer.from(body), this.key));
  }

  signText(text: string): string {
    return sign(null, Buffer.from(text), this.key).toString("base64");
  }

  withMac(body: string): string {
    return body + endingOf(MAC, this.macOf(body));
  }

  wrote(line: Buffer): boolean {
    const trailer = splitTrailer(line, MAC);
    return trailer ? trailer.value.equals(this.macOf(trailer.body)) : this.publicKey.signed(line);
  }

  private macOf(body: string | Buffer): Buffer {
    return createHmac("sha256", this.macKey).update(body).digest();
  }
}

function readKey(file: string, parse: (pem: Buffer) => KeyObject, next: string): KeyObject {
  try {
    const key = parse(readFileSync(file));
    if (key.asymmetricKeyType !== "ed25519") throw new Error(`its type is ${key.asymmetricKeyType}`);
    return key;
  } catch (error) {
    const what = `${file} could not be read as an Ed25519 key in PEM (${messageOf(error)}).`;
    throw new GateError("bad_config", { what, next });
  }
}

export const publicKeyFileIn = (directory: string): string => join(directory, PUBLIC_KEY_FILE);

export const readPublicKey = (file: string): PublicKey =>
  new PublicKey(readKey(file, createPublicKey, `Give --key the ${PUBLIC_KEY_FILE} of the host that wrote the log.`));

export const privateKeyFileIn = (directory: string): string => join(directory, "audit.key");

export const readPrivateKey = (directory: string): PrivateKey | undefined =>
  readPrivateKeyFile(privateKeyFileIn(directory));

export function readPrivateKeyFile(file: string): PrivateKey | undefined {
  if (!existsSync(file)) return undefined;
  return new PrivateKey(readKey(file, createPrivateKey, "Restore it, or move it away to have a new one made."));
}

export function readOrCreatePrivateKey(directory: string): PrivateKey {
  makePrivateDirectory(directory);
  const found = readPrivateKey(directory);
  const key = found ?? createKeyFile(privateKeyFileIn(directory));
  if (!found || !existsSync(publicKeyFileIn(directory)))
    replacePrivateFile(publicKeyFileIn(directory), key.publicKey.pem);
  return key;
}

export function createKeyFile(file: string): PrivateKey {
  const { privateKey } = generateKeyPairSync("ed25519");
  replacePrivateFile(file, privateKey.export({ type: "pkcs8", format: "pem" }).toString());
  return new PrivateKey(privateKey);
}
