import type { IBufferCell, IBufferLine } from "@xterm/headless";

const STYLES = [
  ["isBold", 1],
  ["isDim", 2],
  ["isItalic", 3],
  ["isUnderline", 4],
  ["isInverse", 7],
  ["isStrikethrough", 9],
] as const;

/** `base` is 30 for the text and 40 for its background. */
function colourOf(base: number, colour: number, isRgb: boolean, isPalette: boolean): number[] {
  if (isRgb) return [base + 8, 2, colour >> 16, (colour >> 8) & 255, colour & 255];
  if (!isPalette) return [];
  return colour < 8 ? [base + colour] : colour < 16 ? [base + 52 + colour] : [base + 8, 5, colour];
}

function styleOf(cell: IBufferCell): string {
  const codes = [
    0,
    ...STYLES.flatMap(([has, code]) => (cell[has]() ? [code] : [])),
    ...colourOf(30, cell.getFgColor(), cell.isFgRGB(), cell.isFgPalette()),
    ...colourOf(40, cell.getBgColor(), cell.isBgRGB(), cell.isBgPalette()),
  ];
  return `\x1b[${codes.join(";")}m`;
}

const PLAIN = "\x1b[0m";
const NOT_TEXT = /[\p{Cc}\p{Bidi_Control}]/gu;

/** Draws `width` cells of a line, from `left` on, over an erased row. Only their characters and colours get through. */
export function drawRow(line: IBufferLine | undefined, left: number, width: number): string {
  let row = "";
  let style = PLAIN;
  for (let x = 0; x < width; x++) {
    const cell = line?.getCell(left + x);
    if (!cell) break;
    const cells = cell.getWidth();
    if (cells === 0 && x > 0) continue;
    const wanted = styleOf(cell);
    if (wanted !== style) row += wanted;
    style = wanted;
    const text = (x + cells <= width && cell.getChars().replace(NOT_TEXT, "")) || " ";
    // Terminals disagree on the width of other characters, so the cursor is repositioned after each.
    row += /^[ -~]$/.test(text) ? text : `${text}\x1b[${x + cells + 1}G`;
  }
  return style === PLAIN ? row.trimEnd() : row + PLAIN;
}
