import { GateError } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";

const CHARACTERS = new Map(
  Object.entries({
    enter: "\r",
    return: "\r",
    tab: "\t",
    btab: "\x1b[Z",
    backtab: "\x1b[Z",
    escape: "\x1b",
    esc: "\x1b",
    space: " ",
    backspace: "\x7f",
    bspace: "\x7f",
  }),
);

/** The final letter of each key whose sequence depends on application cursor mode. */
const CURSOR_KEYS = new Map(Object.entries({ up: "A", down: "B", right: "C", left: "D", home: "H", end: "F" }));
const FIRST_FUNCTION_KEYS = new Map(Object.entries({ f1: "P", f2: "Q", f3: "R", f4: "S" }));
const NUMBERED_KEYS = new Map<string, number>([
  ...Object.entries({ insert: 2, ins: 2, ic: 2, delete: 3, del: 3, dc: 3 }),
  ...Object.entries({ pageup: 5, pgup: 5, ppage: 5, pagedown: 6, pgdn: 6, npage: 6 }),
  ...[15, 17, 18, 19, 20, 21, 23, 24].map((code, index): [string, number] => [`f${index + 5}`, code]),
]);

// The bits of xterm's modifier parameter.
const SHIFT = 1;
const ALT = 2;
const CTRL = 4;
const MODIFIER = /^(?:(?<ctrl>(?:ctrl|control|c)[+-]|\^)|(?<alt>(?:alt|meta|option|m)[+-])|(?:shift|s)[+-])(?=.)/isu;

function withControl(character: string): string | undefined {
  if (/^[a-z@[\\\]^_ ]$/i.test(character)) return String.fromCharCode(character.charCodeAt(0) & 0x1f);
  return { "?": "\x7f", "/": "\x1f", "\x7f": "\b" }[character];
}

function encodeKey(key: string, modifiers: number, applicationCursor: boolean): string | undefined {
  const modifier = MODIFIER.exec(key);
  if (modifier) {
    const bit = modifier.groups?.ctrl ? CTRL : modifier.groups?.alt ? ALT : SHIFT;
    return modifiers & bit ? undefined : encodeKey(key.slice(modifier[0].length), modifiers | bit, applicationCursor);
  }
  const name = key.toLowerCase().replace(/^arrow|[_ -]/g, "");
  const letter = CURSOR_KEYS.get(name) ?? FIRST_FUNCTION_KEYS.get(name);
  if (letter && modifiers) return `\x1b[1;${modifiers + 1}${letter}`;
  if (letter) return `\x1b${applicationCursor || FIRST_FUNCTION_KEYS.has(name) ? "O" : "["}${letter}`;
  if (NUMBERED_KEYS.has(name)) return `\x1b[${NUMBERED_KEYS.get(name)}${modifiers ? `;${modifiers + 1}` : ""}~`;

  let character = /^\P{Cc}$/u.test(key) ? key : CHARACTERS.get(name);
  if (character && modifiers & SHIFT) character = character === "\t" ? "\x1b[Z" : character.toUpperCase();
  if (character && modifiers & CTRL) character = withControl(character);
  return character && modifiers & ALT ? `\x1b${character}` : character;
}

/** What an xterm sends for these keys. */
export function encodeKeys(names: readonly string[], applicationCursor: boolean): string {
  const encode = (name: string): string => {
    const bytes = encodeKey(name, 0, applicationCursor);
    if (bytes !== undefined) return bytes;
    throw new GateError("invalid", {
      what: "Nothing was sent.",
      why: `"${printable(name.slice(0, 40))}" is not the name of a key.`,
      next: "Use one character, or enter, tab, escape, space, backspace, delete, insert, up, down, left, right, home, end, pageup, pagedown or f1 to f12, after any of ctrl+, alt+ and shift+. Words go in text.",
    });
  };
  return names.map(encode).join("");
}
