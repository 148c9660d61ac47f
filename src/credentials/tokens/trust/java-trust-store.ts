// Java reads CAs only from a key store. Every version reads JKS, which for certificates is a plain list.
import { hash } from "node:crypto";

const MAGIC = 0xfeedfeed;
const VERSION = 2;
const TRUSTED_CERTIFICATE = 2;
/** The checksum covers the store's password, here the default one, and this fixed text. */
const CHECKSUM_PREFIX = Buffer.concat([Buffer.from("changeit", "utf16le").swap16(), Buffer.from("Mighty Aphrodite")]);
const LONG_SEQUENCE = Buffer.of(0x30, 0x82);

function number(value: number, bytes = 4): Buffer {
  const buffer = Buffer.alloc(bytes);
  buffer.writeUIntBE(value, 0, bytes);
  return buffer;
}

const text = (value: string): Buffer[] => [number(value.length, 2), Buffer.from(value)];

export function javaTrustStore(certificates: readonly Buffer[]): Buffer {
  const entries = certificates.flatMap((der, at) => [
    ...[number(TRUSTED_CERTIFICATE), ...text(`ca-${at}`), Buffer.alloc(8)],
    ...[...text("X.509"), number(der.length), der],
  ]);
  const body = Buffer.concat([number(MAGIC), number(VERSION), number(certificates.length), ...entries]);
  return Buffer.concat([body, hash("sha1", Buffer.concat([CHECKSUM_PREFIX, body]), "buffer")]);
}

/**
 * The certificates in a JKS store, or in an unencrypted PKCS #12 one, as Java 18 and later ship. In both, each follows
 * its own length, and starts with two nested sequences and a version or a serial number.
 */
export function certificatesInStore(store: Buffer): Buffer[] {
  const found: Buffer[] = [];
  for (
    let at = store.indexOf(LONG_SEQUENCE, 2);
    at >= 0 && at + 12 < store.length;
    at = store.indexOf(LONG_SEQUENCE, at + 1)
  ) {
    const length = store.readUInt16BE(at + 2) + 4;
    const inner = /^30(?:82....|81..)(?:a003|02)/.test(store.toString("hex", at + 4, at + 10));
    if (!inner || store.readUInt16BE(at - 2) !== length || at + length > store.length) continue;
    found.push(store.subarray(at, at + length));
    at += length - 1;
  }
  return found;
}
