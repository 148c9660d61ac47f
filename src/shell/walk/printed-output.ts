import { basename, dirname, resolve } from "node:path/posix";
import type { Budget } from "../budget.js";
import { isUnknown, NAME, UNKNOWN, unknownFrom } from "../word.js";
import type { State } from "./state.js";

const ESCAPES: Readonly<Record<string, string>> = { n: "\n", t: "\t", r: "\r", "\\": "\\" };

const ESCAPE = /\\([ntr\\])|\\u([\da-fA-F]{1,4})|(?:\\(?:x[\da-fA-F]{1,2}|0?[0-7]{1,3}))+/g;

const byteOf = (digits: string): number => (digits.startsWith("x") ? Number(`0${digits}`) : Number.parseInt(digits, 8));

/** Decodes the backslash escapes of `printf`, prompts, and `echo` in sh and zsh. Several bytes may form one character. */
export const unescaped = (text: string): string =>
  text.replace(ESCAPE, (bytes, name, wide) => {
    if (name) return ESCAPES[name] ?? name;
    if (wide) return String.fromCharCode(Number.parseInt(wide, 16));
    return Buffer.from(bytes.split("\\").slice(1).map(byteOf)).toString();
  });

function echo(args: readonly string[]): string {
  const start = args.findIndex((arg) => !/^-[neE]+$/.test(arg));
  const options = (start < 0 ? args : args.slice(0, start)).join("");
  return unescaped(start < 0 ? "" : args.slice(start).join(" ")) + (options.includes("n") ? "" : "\n");
}

export function printf(all: readonly string[], budget: Budget): string {
  const [format = "", ...args] = all[0] === "--" ? all.slice(1) : all;
  let output = "";
  let used = 0;
  for (let before = -1; before < used && (before < 0 || used < args.length); ) {
    before = used;
    budget.spend(format.length);
    output += unescaped(format).replace(/%([-+ #\d.*]*)([a-zA-Z%(])/g, (_, shape: string, kind: string) => {
      if (kind === "%") return "%";
      const arg = args[used++] ?? "";
      if ("diuoxXfeg".includes(kind)) return shape === "" && /^\d+$/.test(arg) ? arg : NAME;
      if (/[.*]/.test(shape) || !"sb".includes(kind)) return unknownFrom(arg);
      return kind === "b" ? unescaped(arg) : arg;
    });
  }
  return output;
}

/** What a command prints, for the few whose output follows from their arguments. */
export function printedBy(program: string, args: readonly string[], state: State, budget: Budget): string | undefined {
  const operands = (): string[] => args.filter((arg) => !arg.startsWith("-"));
  const cwd = state.cwds.length === 1 ? (state.cwds[0] ?? UNKNOWN) : UNKNOWN;
  switch (program) {
    case "echo":
    case "yes":
      return echo(args);
    case "printf":
      return printf(args, budget);
    case "pwd":
      return `${cwd}\n`;
    case "dirname":
      return operands().reduce((text, path) => `${text}${isUnknown(path) ? unknownFrom(path) : dirname(path)}\n`, "");
    case "basename": {
      const [path = "", suffix] = operands();
      return `${isUnknown(path) || args[0]?.startsWith("-") ? NAME : basename(path, suffix)}\n`;
    }
    case "realpath": {
      const [path = UNKNOWN] = operands();
      return args.length > 1 || isUnknown(cwd + path) || /[^./]\/+\.\./.test(path)
        ? undefined
        : `${resolve(cwd, path)}\n`;
    }
    case "print":
      return echo(operands());
    case "which":
      return operands().reduce((text, name) => `${text}/usr/bin/${name}\n`, "");
    case "date": {
      const format = args.find((arg) => arg.startsWith("+"))?.slice(1);
      return `${format?.replace(/%[-_^0:]*./g, NAME) ?? NAME}\n`;
    }
    case "mktemp": {
      const [template] = operands();
      const at = args.findIndex((arg) => /^(-\w*p|--tmpdir=)/.test(arg));
      if (at >= 0) {
        const directory = args[at]?.replace(/^(-\w*?p|--tmpdir=)/, "") || args[at + 1];
        return directory && !args.some((arg) => arg.includes("..")) ? `${directory}/tmp.${NAME}\n` : UNKNOWN;
      }
      const inTemporary = !template || args.some((arg) => /^(-\w*t|--tmpdir|--suffix)$/.test(arg));
      return `${inTemporary ? `/tmp/tmp.${NAME}` : template.replace(/X{3,}/, NAME)}\n`;
    }
    default:
      return undefined;
  }
}
