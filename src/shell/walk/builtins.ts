import { resolve } from "node:path/posix";
import type { Budget } from "../budget.js";
import { MAX_ABSENT_DIRECTORIES, MAX_NESTING, tooDeep } from "../limits.js";
import { FETCHED, hasGap, isUnknown, SOME, UNKNOWN, unknownFrom, type Word } from "../word.js";
import { printf } from "./printed-output.js";
import { deeper, type Scope } from "./scope.js";
import { either, type Outcome, type WalkContext } from "./shell-environment.js";
import { inDirectories, itemsOf, merged, type State, withoutVariables, withVariable } from "./state.js";

interface BuiltinCall {
  readonly shell: WalkContext;
  readonly args: readonly string[];
  readonly words: readonly Word[];
  readonly state: State;
  readonly scope: Scope;
}

const operandsOf = (args: readonly string[]): string[] => args.filter((arg) => !/^[-+]./.test(arg));

/** The directories after `cd target` from each of `cwds`. Like the shell, it resolves `..` lexically. */
export const directoriesAfter = (cwds: readonly string[], target: string, budget: Budget): string[] => [
  ...new Set(
    cwds.map((cwd) => {
      const path = target.startsWith("/") ? target : `${cwd}/${target}`;
      if (isUnknown(path) || (path.includes(SOME) && target.includes(".."))) return UNKNOWN;
      return budget.exceeds("directoryLength", path.length) ? UNKNOWN : resolve(path);
    }),
  ),
];

/** The directories from which a `cd` to `target` is tracked. See MAX_ABSENT_DIRECTORIES. */
function startsOf({ shell: { environment, budget }, state: { cwds } }: BuiltinCall, target: string): readonly string[] {
  if (cwds.length <= MAX_ABSENT_DIRECTORIES || environment.hasCustomPathRules()) return cwds;
  const exists = (path: string): boolean => environment.isDirectory(path);
  return cwds.map((cwd) => (exists(cwd) || directoriesAfter([cwd], target, budget).some(exists) ? cwd : UNKNOWN));
}

function changeDirectory(call: BuiltinCall): Outcome {
  const { shell, args, state, scope } = call;
  const [operand = itemsOf(state, "HOME")[0] ?? "", ...more] = operandsOf(args);
  const target = operand === "-" ? (itemsOf(state, "OLDPWD")[0] ?? UNKNOWN) : operand;
  const searched = state.variables.has("CDPATH") && !/^[./]/.test(target);
  const isUntrackable = searched || more.length > 0 || (args.includes("-P") && target.includes(".."));
  const cwds = isUntrackable ? [UNKNOWN] : directoriesAfter(startsOf(call, target), target, shell.budget);
  for (const cwd of cwds) shell.budget.spend(2 * cwd.length);
  const certain = !scope.host && cwds.every((cwd) => !hasGap(cwd) && shell.environment.isDirectory(cwd));
  return { ok: inDirectories(state, cwds), failed: certain ? undefined : state, output: "" };
}

function pushDirectory(call: BuiltinCall): Outcome {
  const { args, state } = call;
  const stack = state.budget.take("directoryStack", [
    itemsOf(state, "PWD")[0] ?? UNKNOWN,
    ...itemsOf(state, "DIRSTACK"),
  ]);
  const plain = args.length === 1 && !/^[-+]/.test(args[0] ?? "");
  const { ok, failed } = changeDirectory(plain ? call : { ...call, args: [UNKNOWN] });
  return { ok: ok && withVariable(ok, "DIRSTACK", plain ? stack : [UNKNOWN]), failed, output: UNKNOWN };
}

function popDirectory({ args, state }: BuiltinCall): Outcome {
  const [top = UNKNOWN, ...rest] = args.length > 0 ? [] : itemsOf(state, "DIRSTACK");
  return either(withVariable(inDirectories(state, [top]), "DIRSTACK", rest), UNKNOWN);
}

function declare(exports: boolean): (call: BuiltinCall) => Outcome {
  return ({ shell, args, state, scope }) => {
    const options = args.filter((arg) => arg.startsWith("-")).join("");
    // A nameref or a case attribute also changes what later assignments mean.
    let next = !exports && /[nluc]/.test(options) ? withoutVariables(state, true) : state;
    for (const operand of operandsOf(args)) {
      const [, name, plus, value] = /^(\w+)(?:(\+?)=(.*))?$/s.exec(operand) ?? [];
      if (name === undefined) next = withoutVariables(next);
      else {
        if (value !== undefined) shell.environment.assign(name, value, next, scope);
        const kept = exports ? itemsOf(next, name) : [UNKNOWN];
        const items = value === undefined ? kept : [plus || /^\(/.test(value) ? unknownFrom(value) : value];
        next = withVariable(next, name, items, exports || options.includes("x"));
      }
    }
    return either(next, args.length > 0 ? "" : UNKNOWN);
  };
}

function overwrite({ shell, state, scope }: BuiltinCall, names: readonly string[], value: string): Outcome {
  let next = state;
  for (const name of names) {
    shell.environment.assign(name, value, next, scope);
    next = hasGap(name) ? withoutVariables(next) : withVariable(next, name.replace(/\[.*/s, ""), [value]);
  }
  return either(next);
}

function read(call: BuiltinCall): Outcome {
  const { args, scope } = call;
  const names = args.filter((arg, at) => /^[A-Za-z_\uFDD0]/.test(arg) && !/^-\w*[dinNptu]$/.test(args[at - 1] ?? ""));
  const lines = [...new Set(scope.stdin?.split("\n").filter(Boolean))];
  let value = unknownFrom(scope.stdin);
  // One line of a search's results is a path under its root, so it keeps the same pattern.
  if (names.length <= 1 && lines.length > 0 && lines.every((line) => line.includes(SOME) && !isUnknown(line))) {
    if (lines.length === 1) value = lines[0] ?? value;
    else if (!lines.some((line) => /^\/|\.\.|(^|\/)\.\w/.test(line))) value = `${SOME}/${SOME}`;
  }
  return overwrite(call, names.length > 0 ? names : ["REPLY"], value);
}

function source({ shell, words, state, scope }: BuiltinCall): Outcome {
  const [file] = words;
  const fromInput = /^\/dev\/(stdin|fd\/0)$/.test(file?.text ?? "");
  const content = fromInput ? scope.stdin : file && shell.environment.contentOf(file, state);
  if (content === undefined || content.includes(FETCHED)) return either(withoutVariables(state), UNKNOWN);
  return shell.script(content, state, deeper(scope, { nested: true }));
}

function alias({ shell, args, state, scope }: BuiltinCall): Outcome {
  for (const definition of operandsOf(args)) {
    const value = isUnknown(definition) ? definition : definition.slice(definition.indexOf("=") + 1 || Infinity);
    // A later line may put any arguments after it.
    const text = /[;&\n)}]\s?$|\b(done|fi|esac)$/.test(value) ? value : `${value} "$@"`;
    if (value) shell.script(text, withoutVariables(state), deeper(scope, { nested: true }));
  }
  // zsh expands a global alias anywhere in a line.
  if (args.includes("-g")) shell.environment.report("unknown-code", scope);
  return either(state, UNKNOWN);
}

function set({ args, state }: BuiltinCall): Outcome {
  const start = args.findIndex(
    (arg, at) => arg === "--" || !(/^[-+]/.test(arg) || /^[-+]\w*o$/.test(args[at - 1] ?? "")),
  );
  if (start < 0) return either(state, UNKNOWN);
  return either(withVariable(state, "@", args.slice(args[start] === "--" ? start + 1 : start)));
}

const unknownCodeWhen =
  (test: (args: readonly string[]) => boolean) =>
  ({ shell, args, state, scope }: BuiltinCall): Outcome => {
    if (test(args)) shell.environment.report("unknown-code", scope);
    return either(state, UNKNOWN);
  };

const fill = (call: BuiltinCall): Outcome => overwrite(call, operandsOf(call.args), unknownFrom(call.scope.stdin));

/** The builtins that change what later commands mean, or that run text. A handler returns undefined if a call does neither. */
export const BUILTINS: ReadonlyMap<string, (call: BuiltinCall) => Outcome | undefined> = new Map(
  Object.entries<(call: BuiltinCall) => Outcome | undefined>({
    cd: changeDirectory,
    chdir: changeDirectory,
    pushd: pushDirectory,
    popd: popDirectory,
    export: declare(true),
    declare: declare(false),
    typeset: declare(false),
    local: declare(false),
    readonly: declare(false),
    read,
    mapfile: fill,
    readarray: fill,
    getopts: (call) => overwrite(call, [call.args[1] ?? "", "OPTARG"], UNKNOWN),
    unset: ({ args, state }) =>
      either(
        operandsOf(args).reduce(
          (next, name) =>
            /\W/.test(name)
              ? withoutVariables(next)
              : withVariable(next, name, args.includes("-f") ? [UNKNOWN] : [name === "IFS" ? " \t\n" : ""]),
          state,
        ),
      ),
    printf: (call) =>
      call.args[0] === "-v"
        ? overwrite(call, call.args.slice(1, 2), printf(call.args.slice(2), call.shell.budget))
        : undefined,
    set,
    shift: ({ args, state }) => {
      const items = itemsOf(state, "@");
      return either(withVariable(state, "@", args.length > 0 || items.some(isUnknown) ? [UNKNOWN] : items.slice(1)));
    },
    eval: ({ shell, args, state, scope }) => {
      // Walking a long chain level by level would use up the budget before it reached the nesting limit.
      if (args.length > MAX_NESTING && args.slice(0, MAX_NESTING).every((arg) => arg === "eval")) throw tooDeep();
      const text = (args[0] === "--" ? args.slice(1) : args).join(" ");
      const outcome = shell.script(text, state, deeper(scope, { nested: true, via: [...scope.via, "eval"] }));
      return isUnknown(text) ? either(merged(withoutVariables(state), outcome.ok), UNKNOWN) : outcome;
    },
    source,
    ".": source,
    alias,
    exit: () => either(undefined),
    fc: unknownCodeWhen((args) => !args.some((arg) => /^-\w*l/.test(arg))),
    hash: unknownCodeWhen((args) => args.some((arg) => /^-\w*p|=/.test(arg))),
    enable: unknownCodeWhen((args) => args.some((arg) => /^-\w*f/.test(arg))),
    bind: unknownCodeWhen((args) => args.some((arg) => /^-\w*[xf]|:\s*["']/.test(arg))),
    zargs: unknownCodeWhen(() => true),
    bindkey: unknownCodeWhen((args) => args.includes("-s")),
  }),
);

/** These builtins take variable names, whose subscripts the shell evaluates. */
export const EVALUATES_NAMES = /^(let|read|printf|test|\[|unset|declare|typeset|local|export|readonly|wait)$/;
