/** A program that waits for a password, as far as that can be told. */
export interface PasswordPrompt {
  /** The terminal was seen to take a line with echo off. Otherwise there is only the text, which any program can print. */
  readonly isVerified: boolean;
  /** Those in the foreground. Empty on another host or a device. */
  readonly programs: readonly { readonly pid?: number; readonly argv: readonly string[] }[];
  /** Redacted. */
  readonly line: string;
  /** Differs once another program or prompt is there, or anything was typed. */
  readonly identity: string;
}

const SECRET_WORD = /pass(?:word|phrase|code|wort)?\b|passe\b|\bpin\b|secret|token|\botp\b|\bcode\b|\bkey\b/i;

export const asksForPassword = (line: string): boolean => SECRET_WORD.test(line) && /[:?\]›]\s*\**$/.test(line);

/** Where only the text is seen. A shell's or a REPL's prompt ends otherwise. */
export const mayAskForSecret = (line: string): boolean => asksForPassword(line) || /\p{L}.*:\s*$/u.test(line);
