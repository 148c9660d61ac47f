import { applyMasks, coloursOf, offsetIn, unfinishedColour, withoutColours } from "./coloured-text.js";
import { mergeOverlapping, opaqueParts } from "./command-text.js";
import { opaquePartsOfFileSecret } from "./env-files/file-rules.js";
import { KNOWN_FORMATS } from "./known-formats.js";
import { rulesForValues } from "./known-values.js";
import { type Mask, masksAdded } from "./masks.js";
import { PRIVATE_KEY } from "./private-key.js";
import { type SecretMatch, SecretScanner } from "./scanner.js";
import { LOOKBEHIND_CHARS, MAX_SECRET_CHARS, type SecretRule } from "./secret-rule.js";
import type { TypedSecrets } from "./typed-secrets.js";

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

/** Separate scanners, since the text that a private key's mask leaves visible may contain a token. */
const FORMAT_SCANNERS = [new SecretScanner([PRIVATE_KEY]), new SecretScanner(KNOWN_FORMATS)];

/** Colours add no length to a secret, so a flood of them would buffer forever. Past this they are emitted early. */
const MAX_BUFFERED_COLOUR_CHARS = MAX_SECRET_CHARS;

/** Buffers only what may still turn out to be a secret. */
function streamOf(scanner: () => SecretScanner): ReturnType<Redactor["stream"]> {
  let before = "";
  let buffered = "";

  function release(text: string, ending: "streaming" | "complete"): string {
    const lead = before.length;
    const plain = before + withoutColours(text);
    const { secrets, settled } = scanner().scan(plain, lead, ending);
    const cut = settled === plain.length ? text.length : offsetIn(text, settled - lead);
    const masked = applyMasks(text.slice(0, cut), secrets, lead);
    before = plain.slice(Math.max(settled - LOOKBEHIND_CHARS, 0), settled);
    buffered = text.slice(cut);
    if (buffered.length - (plain.length - settled) <= MAX_BUFFERED_COLOUR_CHARS) return masked;
    buffered = plain.slice(settled);
    return masked + coloursOf(text.slice(cut));
  }

  return {
    write(chunk) {
      const text = buffered + chunk;
      const unfinished = unfinishedColour(text);
      const masked = release(text.slice(0, text.length - unfinished.length), "streaming");
      buffered += unfinished;
      return masked;
    },
    end: () => release(buffered, "complete"),
  };
}

const NO_RULES: readonly SecretRule[] = [];

/** A scanner that is made again whenever one of `sources` gives another array. */
function liveScanner(fixed: readonly SecretRule[], sources: (() => readonly SecretRule[])[]): () => SecretScanner {
  let last: { lists: (readonly SecretRule[])[]; scanner: SecretScanner } | undefined;
  return () => {
    const lists = sources.map((source) => source());
    if (!last?.lists.every((list, at) => list === lists[at]))
      last = { lists, scanner: new SecretScanner([...fixed, ...lists.flat()]) };
    return last.scanner;
  };
}

/**
 * Masks well-known formats, the `values` that are not too short or plain, and the current and future secrets that are
 * `typed` or that `fileRules` gives.
 */
export function createRedactor(
  values: readonly string[],
  typed?: TypedSecrets,
  onShown?: (masks: Mask[]) => void,
  fileRules: () => readonly SecretRule[] = () => NO_RULES,
): Redactor {
  const valueRules = rulesForValues(values);
  const typedRules = (): readonly SecretRule[] => typed?.rules ?? NO_RULES;
  const scanner = liveScanner([PRIVATE_KEY, ...KNOWN_FORMATS, ...valueRules], [typedRules, fileRules]);
  const valueScanner = liveScanner(valueRules, [typedRules]);
  const fileScanner = liveScanner([], [fileRules]);
  return {
    mask(text) {
      const plain = withoutColours(text);
      const secretsOf = (finder: SecretScanner): readonly SecretMatch[] => finder.scan(plain, 0, "complete").secrets;
      const parts = FORMAT_SCANNERS.flatMap(secretsOf).flatMap((secret) => opaqueParts(plain, secret));
      const ofFiles = secretsOf(fileScanner()).flatMap((secret) => opaquePartsOfFileSecret(plain, secret));
      return applyMasks(text, mergeOverlapping([...parts, ...secretsOf(valueScanner()), ...ofFiles]), 0);
    },
    maskPart(text, { before, more }) {
      const lead = withoutColours(before);
      const { secrets } = scanner().scan(lead + withoutColours(text), 0, more ? "paused" : "complete");
      const masked = text && applyMasks(text, secrets, lead.length);
      onShown?.(masksAdded(text, masked));
      return masked;
    },
    masksFor: (text) =>
      masksAdded(text, applyMasks(text, scanner().scan(withoutColours(text), 0, "complete").secrets, 0)),
    stream: () => streamOf(scanner),
  };
}
