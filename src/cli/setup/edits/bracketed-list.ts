// JSON's objects and arrays and TOML's arrays and inline tables all have members between brackets, parted by commas.

export type Range = readonly [start: number, end: number];

export interface BracketedList {
  /** Includes the brackets. */
  readonly range: Range;
  readonly members: readonly Range[];
}

export interface NewMember {
  /** Its text on one line, or on several if it is given the indentation of its first. */
  render(indent?: string): string;
  readonly isFirst?: boolean;
  /** How far to indent the only member. Without it, the member stays on the line of its brackets. */
  readonly step?: string;
}

const COMMENT = /\/\/.*|\/\*[\s\S]*?\*\/|#.*/g;

export const lineEndOf = (text: string): string => (text.includes("\r\n") ? "\r\n" : "\n");

export const splice = (text: string, [start, end]: Range, added = ""): string =>
  text.slice(0, start) + added + text.slice(end);

const lineBefore = (text: string, at: number): string => text.slice(text.slice(0, at).lastIndexOf("\n") + 1, at);

export const indentAt = (text: string, at: number): string => lineBefore(text, at).match(/^[ \t]*/)?.[0] ?? "";

/** The range must lie between members, where there are only commas, comments and white space. */
function commaIn(text: string, [start, end]: Range): number | undefined {
  const gap = text.slice(start, end).replace(COMMENT, (comment) => " ".repeat(comment.length));
  return gap.includes(",") ? start + gap.indexOf(",") : undefined;
}

/** Also removes its line, if nothing else is on it. */
export function removeRange(text: string, [start, end]: Range): string {
  const lead = lineBefore(text, start);
  const [trail = "", lineEnd] = text.slice(end).match(/^[ \t]*(\r?\n|$)?/) ?? [];
  const isAlone = lead.trim() === "" && lineEnd !== undefined;
  return splice(text, isAlone ? [start - lead.length, end + trail.length] : [start, end + trail.trimEnd().length]);
}

export function addMember(text: string, { range, members }: BracketedList, member: NewMember): string {
  const eol = lineEndOf(text);
  const [open, close] = [range[0] + 1, range[1] - 1];
  const insert = (at: number, added: string): string => splice(text, [at, at], added);
  const line = (indent: string): string => eol + indent + member.render(indent);
  // After any comment, which belongs to what precedes it.
  const tail = text.slice(0, close).trimEnd().length;
  const [first, last] = [members[0], members.at(-1)];
  if (!first || !last) {
    if (member.step === undefined) return insert(open, member.render());
    const outer = indentAt(text, open);
    return insert(tail, line(outer + member.step) + (text.slice(tail, close).includes("\n") ? "" : eol + outer));
  }
  const hasLines = text.slice(open, first[0]).includes("\n");
  const indent = indentAt(text, first[0]);
  if (member.isFirst) {
    if (!hasLines) return insert(first[0], `${member.render()}, `);
    const rest = text.slice(open, first[0]).match(/^[ \t]*(?:\/\/.*)?(?=\r?\n)/)?.[0] ?? "";
    return insert(open + rest.length, `${line(indent)},`);
  }
  if (!hasLines) return insert(last[1], `, ${member.render()}`);
  const hasTrailingComma = commaIn(text, [last[1], close]) !== undefined;
  return hasTrailingComma
    ? insert(tail, `${line(indent)},`)
    : splice(insert(tail, line(indent)), [last[1], last[1]], ",");
}

export function removeMember(text: string, { range, members }: BracketedList, index: number): string {
  const [previous, member, next] = [members[index - 1], members[index], members[index + 1]];
  if (!member) return text;
  const [open, close] = [range[0] + 1, range[1] - 1];
  const isBare = (gap: Range): boolean => /^[\s,]*$/.test(text.slice(...gap));
  if (!previous && !next && isBare([open, member[0]]) && isBare([member[1], close])) return splice(text, [open, close]);
  if (previous && isBare([previous[1], member[0]]) && !/^[ \t,]*[/#]/.test(text.slice(member[1])))
    return splice(text, [previous[1], member[1]]);
  if (next && /^[ \t,]*$/.test(text.slice(member[1], next[0]))) return splice(text, [member[0], next[0]]);
  const after = commaIn(text, [member[1], next?.[0] ?? close]);
  if (after !== undefined) return removeRange(splice(text, [after, after + 1]), member);
  const before = previous && commaIn(text, [previous[1], member[0]]);
  return splice(removeRange(text, member), before === undefined ? [0, 0] : [before, before + 1]);
}
