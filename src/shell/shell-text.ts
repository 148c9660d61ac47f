import { quote } from "shell-quote";

/** Arguments as a line of shell. The library would escape `=`, `:` and `,` too, which makes a plain word hard to read. */
export const shellTextOf = (argv: readonly string[]): string =>
  argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : quote([word]))).join(" ");
