import { randomBytes } from "node:crypto";
import { sha256 } from "../../common/digests.js";
import { digestsOf } from "./sign-in-store.js";

const random = (): string => randomBytes(12).toString("hex");

/**
 * A sign-in page may stay open while another program takes over the port. So each page is served with its own key, and
 * sends a typed token only to a daemon that proves it issued that key. The keys are derived, so none is stored.
 */
export class ServedByKeys {
  #name = random();
  #seed = random();

  /** Returns `NAME KEY`, for the page's `served-by` meta tag. */
  newKey(): string {
    const name = `${this.#name}.${random()}`;
    return `${name} ${sha256(this.#seed + name)}`;
  }

  proofKeyOf(name: string): string | undefined {
    return name.startsWith(`${this.#name}.`) ? digestsOf(sha256(this.#seed + name)).proof_key : undefined;
  }

  /** Call it when the port changes: the old port's next owner could relay a page's challenge to the new port. */
  revokeAll(): void {
    this.#name = random();
    this.#seed = random();
  }
}
