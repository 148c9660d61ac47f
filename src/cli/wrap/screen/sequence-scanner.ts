const CSI_START = String.raw`\[[0-?]*[ -/]*`;
const STRING_START = String.raw`[\]PX^_][^\x07\x18\x1a\x1b]*`;
const SEQUENCE = new RegExp(
  String.raw`\x1b(?:${CSI_START}[@-~]|${STRING_START}(?:[\x07\x18\x1a]|\x1b\\)|[ -/]+[0-~]|(?![[\]PX^_])[0-~])|[\x0e\x0f]`,
  "g",
);
const UNFINISHED_SEQUENCE = new RegExp(String.raw`\x1b(?:${CSI_START}|${STRING_START}\x1b?|[ -/]*)$`);
const UNFINISHED_CHARACTER = /(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$/;

/** Only a string, such as an image or the clipboard, is longer. Its middle is dropped. */
const MAX_SEQUENCE_BYTES = 4096;

/** Finds the escape sequences in a stream, however it is split. Text is in Latin-1, so that a character is a byte. */
export class SequenceScanner {
  /** The start of a sequence or a UTF-8 character with which the stream ends so far. */
  unfinished = "";

  /** `rest` is all that follows the sequence. */
  scan(bytes: Buffer, onSequence: (sequence: string, rest: string) => void, onText?: (text: string) => void): void {
    const text = this.unfinished + bytes.toString("latin1");
    let end = 0;
    for (const { 0: sequence, index } of text.matchAll(SEQUENCE)) {
      if (index > end) onText?.(text.slice(end, index));
      end = index + sequence.length;
      onSequence(sequence, text.slice(end));
    }
    const tail = text.slice(end);
    const open = (UNFINISHED_SEQUENCE.exec(tail) ?? UNFINISHED_CHARACTER.exec(tail.slice(-3)))?.[0] ?? "";
    if (tail.length > open.length) onText?.(tail.slice(0, tail.length - open.length));
    this.unfinished = open.length > MAX_SEQUENCE_BYTES ? open.slice(0, 2) + open.slice(-1) : open;
  }
}
