// Controls, format and direction marks, separators, every blank but the space, and what fonts draw as nothing.
const INVISIBLE = /(?! )[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

const NAMES: Readonly<Record<string, string>> = { "\n": "LF", "\r": "CR", "\t": "TAB", "\x1b": "ESC" };

function escapeCharacter(character: string): string {
  const codePoint = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return `<${NAMES[character] ?? `U+${codePoint}`}>`;
}

/** One line that shows all of `text` and cannot move a cursor, change a colour or hide a character. */
export const printable = (text: string): string => text.replace(INVISIBLE, escapeCharacter);
