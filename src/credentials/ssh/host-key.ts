// A host's key or certificate (OpenSSH's PROTOCOL.certkeys), and its signatures. node:crypto does the mathematics.
import { createHash, createPublicKey, type JsonWebKey, verify } from "node:crypto";
import { tryOrUndefined } from "../../common/errors.js";
import { Refusal } from "../keys/request-server.js";
import { malformed, strings, WireReader } from "./wire.js";

const CERTIFICATE_SUFFIX = "-cert-v01@openssh.com";
const HOST_CERTIFICATE = 2;
/** OpenSSH's limits on a modulus. With the one on the exponent, they also bound the time that a check takes. */
const RSA_BYTES = { min: 128, max: 2048, maxExponent: 8 };

export const CURVES: readonly { name: string; crv: string; bytes: number; digest: string }[] = [
  { name: "nistp256", crv: "P-256", bytes: 32, digest: "sha256" },
  { name: "nistp384", crv: "P-384", bytes: 48, digest: "sha384" },
  { name: "nistp521", crv: "P-521", bytes: 66, digest: "sha512" },
];

const RSA_DIGESTS = new Map([
  ["rsa-sha2-512", "sha512"],
  ["rsa-sha2-256", "sha256"],
  ["ssh-rsa", "sha1"],
]);

type Verifier = (algorithm: string, data: Buffer, signature: Buffer) => boolean;

export interface HostKey {
  /** The plain key, also if the host showed a certificate. */
  readonly blob: Buffer;
  /** Only one that its authority has signed for a host, and that is valid now. */
  readonly certificate?: { readonly authority: Buffer; readonly principals: readonly string[] };
  hasSigned(data: Buffer, signature: Buffer): boolean;
}

export const fingerprintOf = (blob: Buffer): string =>
  `SHA256:${createHash("sha256").update(blob).digest("base64").replace(/=+$/, "")}`;

const jwk = (key: JsonWebKey) => createPublicKey({ key, format: "jwk" });
const encoded = (bytes: Buffer): string => bytes.toString("base64url");
const padded = (bytes: Buffer, length: number): Buffer => Buffer.concat([Buffer.alloc(length - bytes.length), bytes]);

/** Reads the fields that follow a key's type. */
function readVerifier(type: string, reader: WireReader): Verifier {
  if (type === "ssh-ed25519") {
    const x = encoded(reader.string());
    return (algorithm, data, signature) =>
      algorithm === type && verify(null, data, jwk({ kty: "OKP", crv: "Ed25519", x }), signature);
  }
  if (type === "ssh-rsa") {
    const [e, n] = [reader.unsigned(), reader.unsigned()];
    if (n.length < RSA_BYTES.min || n.length > RSA_BYTES.max || e.length > RSA_BYTES.maxExponent) throw malformed();
    return (algorithm, data, signature) => {
      const digest = RSA_DIGESTS.get(algorithm);
      const key = jwk({ kty: "RSA", e: encoded(e), n: encoded(n) });
      return digest !== undefined && verify(digest, data, key, padded(signature, n.length));
    };
  }
  const curve = CURVES.find(({ name }) => type === `ecdsa-sha2-${name}`);
  if (!curve) throw new Refusal("the host's key is not an Ed25519, ECDSA or RSA key.");
  const { name, crv, bytes, digest } = curve;
  const [curveName, point] = [reader.text(), reader.string()];
  if (curveName !== name || point.length !== 1 + 2 * bytes || point[0] !== 4) throw malformed();
  return (algorithm, data, signature) => {
    const key = jwk({
      kty: "EC",
      crv,
      x: encoded(point.subarray(1, 1 + bytes)),
      y: encoded(point.subarray(1 + bytes)),
    });
    const pair = new WireReader(signature);
    const joined = Buffer.concat([padded(pair.unsigned(), bytes), padded(pair.unsigned(), bytes)]);
    return algorithm === type && pair.isAtEnd && verify(digest, data, { key, dsaEncoding: "ieee-p1363" }, joined);
  };
}

function isValid(verifier: Verifier, data: Buffer, signature: Buffer, refusedAlgorithm?: string): boolean {
  const reader = new WireReader(signature);
  const [algorithm, bytes] = [reader.text(), reader.string()];
  return reader.isAtEnd && algorithm !== refusedAlgorithm && verifier(algorithm, data, bytes);
}

function readCertificate(whole: Buffer, reader: WireReader): HostKey["certificate"] {
  const [_serial, type, _id, names] = [reader.uint64(), reader.uint32(), reader.string(), reader.string()];
  const [validAfter, validBefore, criticalOptions] = [reader.uint64(), reader.uint64(), reader.string()];
  const [_extensions, _reserved, authority] = [reader.string(), reader.string(), reader.string()];
  const signedPart = whole.subarray(0, reader.offset);
  const signature = reader.string();
  const principals: string[] = [];
  for (const list = new WireReader(names); !list.isAtEnd; ) principals.push(list.text());
  const now = Date.now() / 1000;
  if (type !== HOST_CERTIFICATE || criticalOptions.length > 0 || now < validAfter || now >= validBefore)
    return undefined;
  const key = new WireReader(authority);
  // SHA-1 collisions can forge a certificate, so ssh refuses that algorithm here too.
  const isSigned = tryOrUndefined(() => isValid(readVerifier(key.text(), key), signedPart, signature, "ssh-rsa"));
  return isSigned ? { authority, principals } : undefined;
}

export function parseHostKey(bytes: Buffer): HostKey {
  const reader = new WireReader(bytes);
  const name = reader.text();
  const isCertificate = name.endsWith(CERTIFICATE_SUFFIX);
  const type = isCertificate ? name.slice(0, -CERTIFICATE_SUFFIX.length) : name;
  // A certificate starts with a nonce.
  if (isCertificate) reader.string();
  const start = reader.offset;
  const verifier = readVerifier(type, reader);
  const blob = Buffer.concat([strings(type), bytes.subarray(start, reader.offset)]);
  const certificate = isCertificate ? readCertificate(bytes, reader) : undefined;
  reader.end();
  return {
    blob,
    certificate,
    hasSigned: (data, signature) => tryOrUndefined(() => isValid(verifier, data, signature)) ?? false,
  };
}
