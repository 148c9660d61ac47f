import { randomBytes } from "node:crypto";
import { sha256 } from "../../common/digests.js";
import { digestsOf } from "./sign-in-store.js";

const random = (): string => randomBytes(12).toString("hex");

/**
 * A sign-in page may stay open while another program takes the port. So each page is served with a key of its own, and
 * sends a typed token only to the daemon that can prove it made that key. The keys are derived, so none has to be kept.
 */
export class ServedByKeys {
  #name = random();
  #seed = random();

  /** As `NAME KEY`. */
  newKey(): string {
    const name = `${this.#name}.${random()}`;
    return `${name} ${sha256(this.#seed + name)}`;
  }

  proofKeyOf(name: string): string | undefined {
    return name.startsWith(`${this.#name}.`) ? digestsOf(sha256(this.#seed + name)).proof_key : undefined;
  }

  /** Whoever gets a port that is left could pass a page's challenge on to the new one. */
  revokeAll(): void {
    this.#name = random();
    this.#seed = random();
  }
}
