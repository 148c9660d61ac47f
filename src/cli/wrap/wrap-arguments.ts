import { parseArgs } from "node:util";
import { tryOrUndefined } from "../../common/errors.js";
import type { ClientFlags } from "../client-flags.js";

export interface WrapArguments {
  readonly flags: ClientFlags & { readonly profile?: string };
  readonly argv: readonly string[];
}

const text = { type: "string" } as const;
const options = {
  level: text,
  workspace: text,
  name: text,
  profile: text,
  policy: { ...text, multiple: true },
} as const;

/** Parses what follows `wrap`. Undefined for a request for help or an error, which the full parser handles. */
export function parseWrapArguments(args: string[]): WrapArguments | undefined {
  const { tokens } = parseArgs({ args, options, strict: false, tokens: true });
  const end = tokens.find(({ kind }) => kind !== "option");
  if (!end) return undefined;
  const argv = args.slice(end.index + Number(end.kind === "option-terminator"));
  const flags = tryOrUndefined(() => parseArgs({ args: args.slice(0, end.index), options }).values);
  return flags && argv.length > 0 ? { flags, argv } : undefined;
}
