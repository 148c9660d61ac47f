// SSH's binary encoding (RFC 4251, section 5).
import { framed, Refusal } from "../keys/request-server.js";

export const malformed = (): Refusal => new Refusal("a message is malformed.");

/** Each read throws a `Refusal` if the bytes run out. */
export class WireReader {
  #offset = 0;

  constructor(private readonly bytes: Buffer) {}

  get offset(): number {
    return this.#offset;
  }

  get isAtEnd(): boolean {
    return this.#offset === this.bytes.length;
  }

  take(length: number): Buffer {
    if (length > this.bytes.length - this.#offset) throw malformed();
    this.#offset += length;
    return this.bytes.subarray(this.#offset - length, this.#offset);
  }

  byte(): number {
    return this.take(1).readUInt8();
  }

  uint32(): number {
    return this.take(4).readUInt32BE();
  }

  uint64(): bigint {
    return this.take(8).readBigUInt64BE();
  }

  string(): Buffer {
    return this.take(this.uint32());
  }

  text(): string {
    return this.string().toString();
  }

  /** An `mpint`, without leading zeros. */
  unsigned(): Buffer {
    const bytes = this.string();
    const start = bytes.findIndex((byte) => byte !== 0);
    return bytes.subarray(start < 0 ? bytes.length : start);
  }

  end(): void {
    if (!this.isAtEnd) throw malformed();
  }
}

export const strings = (...values: readonly (string | Buffer)[]): Buffer =>
  Buffer.concat(values.map((value) => framed(Buffer.from(value))));

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
