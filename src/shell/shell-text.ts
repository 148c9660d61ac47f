import { quote } from "shell-quote";

/** Quotes arguments as a shell line. Plain words bypass the library, which would also escape `=`, `:` and `,`. */
export const shellTextOf = (argv: readonly string[]): string =>
  argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : quote([word]))).join(" ");
