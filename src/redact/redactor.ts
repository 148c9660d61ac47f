import type { Mask } from "./masks.js";

export interface Redactor {
  /** For commands and whatever else an agent wrote: no mask covers shell syntax, a path or a short plain word. */
  mask(text: string): string;
  /**
   * Masks one part of the output. `before` is the text that precedes it (up to `CONTEXT_CHARS`), so that the rest of a
   * secret that began there is masked. With `more`, a final word that can only be the start of a secret is masked too.
   */
  maskPart(text: string, context: { readonly before: string; readonly more: boolean }): string;
  /** The masks that `maskPart` would add, without recording them as shown. */
  masksFor(text: string): Mask[];
  /** For output that comes in chunks. Whatever the chunking, the pieces add up to `maskPart` of the whole. */
  stream(): { write(chunk: string): string; end(): string };
}

/** Longer than a 4,096-bit private key in PEM. */
export const CONTEXT_CHARS = 4096;
