// The EWAH bitmaps of a split index: runs of identical 64-bit words, each followed by literal words.
const WORD_BITS = 64;

/** The first `length` bits, one to a byte, and where the bitmap ends. Throws if it is cut short. */
export function readBitmap(bytes: Buffer, start: number, length: number): { bits: Uint8Array; end: number } {
  const bits = new Uint8Array(length);
  const wordsEnd = start + 8 + bytes.readUInt32BE(start + 4) * 8;
  let bit = 0;
  for (let at = start + 8; at < wordsEnd; ) {
    const marker = bytes.readBigUInt64BE(at);
    const runBits = Number(BigInt.asUintN(32, marker >> 1n)) * WORD_BITS;
    bits.fill(Number(marker & 1n), bit, bit + runBits);
    bit += runBits;
    at += 8;
    for (let literals = Number(marker >> 33n); literals > 0; literals--, at += 8, bit += WORD_BITS) {
      for (let offset = 0; offset < WORD_BITS; offset++)
        bits[bit + offset] = (bytes.readUInt8(at + 7 - (offset >> 3)) >> (offset & 7)) & 1;
    }
  }
  return { bits, end: wordsEnd + 4 };
}
