// In a sandbox, every name resolves to an address in 198.18.0.0/15, which is reserved and never routed.
// native/network/ has these values too.

export const RESOLVER_ADDRESS = "127.0.0.53";
/** The namespace's own. */
export const SANDBOX_ADDRESS = "198.18.0.1";

const RANGE_SIZE = 2 ** 17;
/** Far more names than a browser's session looks up, and a small part of the range. */
const MAX_NAMES = 16_384;
/** Only names that were chosen to collide get this far. One then takes another's address, so the proxy is not held up. */
const MAX_PROBES = 64;

/** FNV-1a. */
const hashOf = (name: string): number =>
  Buffer.from(name).reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193), 0x811c9dc5) >>> 0;

/** One sandbox's names. An address follows from its name, so that a cached one means the same to the next proxy. */
export class StubAddresses {
  /** By address, least recently looked up first. */
  readonly #names = new Map<string, string>();

  addressOf(name: string): string {
    for (let next = hashOf(name), probes = 0; ; next++) {
      const index = next % RANGE_SIZE;
      const address = `198.${18 + (index >> 16)}.${(index >> 8) & 0xff}.${index & 0xff}`;
      const isReserved = address === SANDBOX_ADDRESS || /\.(0|255)$/.test(address);
      if (isReserved || ((this.#names.get(address) ?? name) !== name && ++probes < MAX_PROBES)) continue;
      this.#names.delete(address);
      const [oldest = ""] = this.#names.set(address, name).keys();
      if (this.#names.size > MAX_NAMES) this.#names.delete(oldest);
      return address;
    }
  }

  nameOf(address: string): string | undefined {
    return this.#names.get(address);
  }
}
