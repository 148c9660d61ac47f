// Node can sign, but cannot encode a certificate. Import this file lazily: it loads the ASN.1 library.
import { createPublicKey, generateKeyPairSync, hash, type KeyObject, randomBytes, sign } from "node:crypto";
import { isIP } from "node:net";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";
import { pemOf } from "./pem.js";

const DAY_MS = 86_400_000;
const AUTHORITY_DAYS = 3650;
const HOST_DAYS = 30;
const COMMON_NAME = "2.5.4.3";
const ECDSA_WITH_SHA256 = "1.2.840.10045.4.3.2";

export const newKey = (): KeyObject => generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey;

export const keyPemOf = (key: KeyObject): string => String(key.export({ type: "pkcs8", format: "pem" }));

const bufferOf = (bytes: Uint8Array): ArrayBuffer => Uint8Array.from(bytes).buffer;
const publicPartOf = (key: KeyObject): Buffer => createPublicKey(key).export({ type: "spki", format: "der" });
const idOf = (key: KeyObject): Buffer => hash("sha256", publicPartOf(key), "buffer").subarray(0, 20);

/** TLS libraries look a CA up by its name, so no two share one. */
const authorityName = (key: KeyObject): string => `ptygate sandbox CA ${idOf(key).toString("hex", 0, 6)}`;

function nameOf(utf8String: string): x509.Name {
  const value = new x509.AttributeValue({ utf8String });
  return new x509.Name([
    new x509.RelativeDistinguishedName([new x509.AttributeTypeAndValue({ type: COMMON_NAME, value })]),
  ]);
}

const extension = (extnID: string, value: unknown, critical = false): x509.Extension =>
  new x509.Extension({ extnID, critical, extnValue: new OctetString(AsnConvert.serialize(value)) });

function issue(authority: KeyObject, key: KeyObject, subject: string, days: number, more: x509.Extension[]): string {
  const signature = new x509.AlgorithmIdentifier({ algorithm: ECDSA_WITH_SHA256 });
  const keyIdentifier = new x509.KeyIdentifier(bufferOf(idOf(authority)));
  const tbsCertificate = new x509.TBSCertificate({
    version: x509.Version.v3,
    serialNumber: bufferOf(Buffer.concat([Buffer.of(1), randomBytes(15)])),
    signature,
    issuer: nameOf(authorityName(authority)),
    subject: nameOf(subject),
    validity: new x509.Validity({
      notBefore: new Date(Date.now() - DAY_MS),
      notAfter: new Date(Date.now() + days * DAY_MS),
    }),
    subjectPublicKeyInfo: AsnConvert.parse(publicPartOf(key), x509.SubjectPublicKeyInfo),
    // Python 3.13 rejects a chain without key identifiers.
    extensions: new x509.Extensions([
      extension(x509.id_ce_subjectKeyIdentifier, new x509.SubjectKeyIdentifier(bufferOf(idOf(key)))),
      extension(x509.id_ce_authorityKeyIdentifier, new x509.AuthorityKeyIdentifier({ keyIdentifier })),
      ...more,
    ]),
  });
  const signatureValue = bufferOf(sign("sha256", Buffer.from(AsnConvert.serialize(tbsCertificate)), authority));
  const certificate = new x509.Certificate({ tbsCertificate, signatureAlgorithm: signature, signatureValue });
  return pemOf(Buffer.from(AsnConvert.serialize(certificate)));
}

export const authorityCertificate = (key: KeyObject): string =>
  issue(key, key, authorityName(key), AUTHORITY_DAYS, [
    extension(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: true, pathLenConstraint: 0 }), true),
    extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.keyCertSign), true),
  ]);

export function hostCertificate(authority: KeyObject, key: KeyObject, hosts: readonly string[]): string {
  const names = hosts.map((host) => new x509.GeneralName(isIP(host) ? { iPAddress: host } : { dNSName: host }));
  return issue(authority, key, "ptygate token broker", HOST_DAYS, [
    extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.digitalSignature), true),
    extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage([x509.id_kp_serverAuth])),
    extension(x509.id_ce_subjectAltName, new x509.SubjectAlternativeName(names)),
  ]);
}
