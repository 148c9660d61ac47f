/** A program that waits for a password, as far as can be detected. */
export interface PasswordPrompt {
  /** The terminal is in canonical mode with echo off. Otherwise there is only the text, which any program can print. */
  readonly isVerified: boolean;
  /** The foreground programs. Empty on a remote host or a device. */
  readonly programs: readonly { readonly pid?: number; readonly argv: readonly string[] }[];
  /** Redacted. */
  readonly line: string;
  /** Changes when the program or the prompt does, or when anything is typed. */
  readonly identity: string;
}

const SECRET_WORD = /pass(?:word|phrase|code|wort)?\b|passe\b|\bpin\b|secret|token|\botp\b|\bcode\b|\bkey\b/i;

export const asksForPassword = (line: string): boolean => SECRET_WORD.test(line) && /[:?\]›]\s*\**$/.test(line);

/** A wider test, for when only the text is visible. A shell's or a REPL's prompt does not end in a colon. */
export const mayAskForSecret = (line: string): boolean => asksForPassword(line) || /\p{L}.*:\s*$/u.test(line);
