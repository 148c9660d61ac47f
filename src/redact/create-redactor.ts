import { applyMasks, coloursOf, offsetIn, unfinishedColour, withoutColours } from "./coloured-text.js";
import { mergeOverlapping, opaqueParts } from "./command-text.js";
import { KNOWN_FORMATS } from "./known-formats.js";
import { rulesForValues } from "./known-values.js";
import { type Mask, masksAdded } from "./masks.js";
import { PRIVATE_KEY } from "./private-key.js";
import type { Redactor } from "./redactor.js";
import { type SecretMatch, SecretScanner } from "./scanner.js";
import { LOOKBEHIND_CHARS, MAX_SECRET_CHARS, type SecretRule } from "./secret-rule.js";
import type { TypedSecrets } from "./typed-secrets.js";

/** Apart, since what a key's mask leaves showing may hold a token. */
const SHAPE_SCANNERS = [new SecretScanner([PRIVATE_KEY]), new SecretScanner(KNOWN_FORMATS)];

/** Colours take no room in a secret, so a flood of them would be held without end. Past this they go ahead of it. */
const MAX_BUFFERED_COLOUR_CHARS = MAX_SECRET_CHARS;

/** Holds back only what may yet turn out to be a secret. */
function streamOf(scanner: () => SecretScanner): ReturnType<Redactor["stream"]> {
  let before = "";
  let held = "";

  function release(text: string, ending: "streaming" | "whole"): string {
    const lead = before.length;
    const plain = before + withoutColours(text);
    const { secrets, settled } = scanner().scan(plain, lead, ending);
    const cut = settled === plain.length ? text.length : offsetIn(text, settled - lead);
    const masked = applyMasks(text.slice(0, cut), secrets, lead);
    before = plain.slice(Math.max(settled - LOOKBEHIND_CHARS, 0), settled);
    held = text.slice(cut);
    if (held.length - (plain.length - settled) <= MAX_BUFFERED_COLOUR_CHARS) return masked;
    held = plain.slice(settled);
    return masked + coloursOf(text.slice(cut));
  }

  return {
    write(chunk) {
      const text = held + chunk;
      const unfinished = unfinishedColour(text);
      const masked = release(text.slice(0, text.length - unfinished.length), "streaming");
      held += unfinished;
      return masked;
    },
    end: () => release(held, "whole"),
  };
}

/** Masks well-known secrets and the given `values`, except those too short or plain to be secrets, and all that is or will be `typed`. */
export function createRedactor(
  values: readonly string[],
  typed?: TypedSecrets,
  onShown?: (masks: Mask[]) => void,
): Redactor {
  const valueRules = rulesForValues(values);
  const following = (fixed: readonly SecretRule[]): (() => SecretScanner) => {
    let known = typed?.rules;
    let current = new SecretScanner([...fixed, ...(known ?? [])]);
    return () => {
      if (known !== typed?.rules) current = new SecretScanner([...fixed, ...(typed?.rules ?? [])]);
      known = typed?.rules;
      return current;
    };
  };
  const scanner = following([PRIVATE_KEY, ...KNOWN_FORMATS, ...valueRules]);
  const valueScanner = following(valueRules);
  return {
    mask(text) {
      const plain = withoutColours(text);
      const secretsOf = (finder: SecretScanner): readonly SecretMatch[] => finder.scan(plain, 0, "whole").secrets;
      const parts = SHAPE_SCANNERS.flatMap(secretsOf).flatMap((secret) => opaqueParts(plain, secret));
      return applyMasks(text, mergeOverlapping([...parts, ...secretsOf(valueScanner())]), 0);
    },
    maskPart(text, { before, more }) {
      const lead = withoutColours(before);
      const { secrets } = scanner().scan(lead + withoutColours(text), 0, more ? "paused" : "whole");
      const masked = text && applyMasks(text, secrets, lead.length);
      onShown?.(masksAdded(text, masked));
      return masked;
    },
    masksFor: (text) => masksAdded(text, applyMasks(text, scanner().scan(withoutColours(text), 0, "whole").secrets, 0)),
    stream: () => streamOf(scanner),
  };
}
