import picomatch from "picomatch";
import { messageOf } from "../../common/errors.js";
import { compileRe2, isRe2LoadFailure } from "../../common/text/re2.js";
import { wordGlob } from "../../shell/word-glob.js";
import { analyzeRequest } from "../analyze/analyze-request.js";
import { EMPTY_DISK, REMOTE_TERMINAL } from "../analyze/remote-terminal.js";
import type { Facts } from "../facts.js";
import { matchRule } from "../match/conditions.js";
import { commandKeysOf, isAccessOnly } from "../network/access-rules.js";
import type { PathEntry, Policy } from "../policy.js";
import type { Remote } from "../request.js";
import { MAYBE, NO } from "../truth.js";
import { CONDITION_KEYS, type Conditions, listOf, type RuleDefinition } from "./rule-schema.js";

export interface RuleError {
  readonly key: string;
  /** The position in that key's list. */
  readonly index?: number;
  readonly message: string;
}

const entries = (...globs: string[]): PathEntry[] => globs.map((glob) => ({ glob, source: "example", preset: true }));

/** The imaginary machine on which examples are judged. Analysis reads only the path lists of a policy. */
const EXAMPLE_FACTS: Facts = {
  policy: {
    paths: {
      write: entries("/tmp", "/var/tmp", "~/.cache"),
      read_only: entries(),
      hide: entries("~/.ssh", "~/.aws"),
      disposable: entries("**/node_modules", "**/dist"),
    },
  } as Partial<Policy> as Policy,
  workspace: "/home/user/project",
  home: "/home/user",
  cwd: "/home/user/project",
  principal: "",
  own: ["/home/user/.config/ptygate", "/home/user/.local/state/ptygate"],
  files: EMPTY_DISK,
};

const WORD_KEYS = [
  "program",
  "subcommand",
  "args",
  "all_args",
  "operands",
  "env",
  "host",
  "credential",
  "via",
  "tool",
  "principal",
] as const;

export function checkWordGlob(glob: string): void {
  if (!/[[{]/.test(glob)) return;
  const bare = glob.replace(/\\.|\[[^\]]+\]/gs, "");
  if (bare.includes("[") && bare !== "[" && bare !== "[[") throw new Error("a [ is not closed");
  if (bare.split("{").length > bare.split("}").length) throw new Error("a { is not closed");
  wordGlob([glob]);
}

function checkFlag(flag: string): void {
  if (!/^[-+{]/.test(flag)) throw new Error("a flag starts with a dash, and other words belong in args");
  checkWordGlob(flag);
}

function checkPathGlob(glob: string): void {
  checkWordGlob(glob);
  picomatch.makeRe(glob, { strictBrackets: true, debug: true });
}

function checkDevice(glob: string): void {
  if (!/^(~?\/|\*\*)/.test(glob)) throw new Error("a device is named by its absolute path");
  checkPathGlob(glob);
}

function conditionErrors(conditions: Conditions, enclosing?: RuleError): RuleError[] {
  const errors: RuleError[] = [];
  const check = (key: string, values: readonly string[], test: (value: string) => unknown, fix: string): void => {
    for (const [index, value] of values.entries()) {
      try {
        test(value);
      } catch (error) {
        if (isRe2LoadFailure(error)) throw error;
        const message = `${JSON.stringify(value)} in ${key} is not valid: ${messageOf(error)}. ${fix}`;
        errors.push(enclosing ? { ...enclosing, message } : { key, index, message });
      }
    }
  };
  const escapeIt = "Fix it, or put a backslash before a character that is meant literally.";
  for (const key of WORD_KEYS) check(key, listOf(conditions[key]), checkWordGlob, escapeIt);
  const values = Object.values(conditions.arguments ?? {}).flatMap((globs) => listOf(globs).map(String));
  check("arguments", values, checkWordGlob, escapeIt);
  check("flags", listOf(conditions.flags), checkFlag, 'Write it like "-f" or "--force".');
  check("all_flags", listOf(conditions.all_flags).flat(), checkFlag, 'Write it like "-f" or "--force".');
  check("path", [...listOf(conditions.path?.glob), ...listOf(conditions.path?.except)], checkPathGlob, escapeIt);
  check("device", listOf(conditions.device), checkDevice, 'Write it like "/dev/ttyUSB*".');
  for (const key of ["input", "script"] as const) {
    check(key, listOf(conditions[key]), compileRe2, "Patterns are RE2, with no lookaround or backreference.");
  }
  if (CONDITION_KEYS.every((key) => conditions[key] === undefined)) {
    const message = `${enclosing ? "This unless" : "The rule"} has no condition, so it would match everything. Add one, such as program or tool.`;
    errors.push({ ...(enclosing ?? { key: "id" }), message });
  }
  return errors;
}

function exampleTerminal({ device, via }: Conditions): Remote | undefined {
  if (device) return { kind: "serial", device: "/dev/ttyS0" };
  return listOf(via).includes(REMOTE_TERMINAL) ? { kind: "ssh", host: "host" } : undefined;
}

/** An example is only a command line, so it is assumed to have the rule's tool, principal and kind of terminal. */
function matches({ tool, principal, unconfined, ...rule }: RuleDefinition, command: string): boolean {
  const remote = exampleTerminal(rule);
  // No example can name the host of its terminal.
  if (remote) rule.host = undefined;
  const { steps, places } = analyzeRequest({ kind: "run", tool: "terminal_run", command, remote }, EXAMPLE_FACTS);
  const isOnDevice = (): boolean => !!rule.device;
  const context = { tool: "terminal_run", principal: "", unconfined: false, places, remote, isOnDevice };
  const threshold = rule.decision === "allow" ? MAYBE : NO;
  return steps.some((step) => matchRule(rule, true, step, context).truth > threshold);
}

function exampleErrors(definition: RuleDefinition, key: "match" | "no_match"): RuleError[] {
  return (definition[key] ?? []).flatMap((example, index) => {
    const shown = JSON.stringify(example);
    try {
      if (matches(definition, example) === (key === "match")) return [];
      const message =
        key === "match"
          ? `The rule does not match its example ${shown}. Widen the rule, or correct the example.`
          : `The rule matches ${shown}, which it must not. Narrow the rule, or correct the example.`;
      return [{ key, index, message }];
    } catch (error) {
      return [{ key, index, message: `The example cannot be judged. ${messageOf(error)}` }];
    }
  });
}

/** A server's annotation of its own tool must never exempt that tool from a question. */
function annotationErrors({ decision, annotation, unless }: RuleDefinition): RuleError[] {
  const isExcepted = listOf(unless).some((conditions) => conditions.annotation !== undefined);
  if (!(decision === "allow" ? annotation : isExcepted)) return [];
  const message = "An annotation comes from the server, and can only make a verdict stricter. Name the tools.";
  return [{ key: decision === "allow" ? "annotation" : "unless", message }];
}

/** A rule with `port` or `credential` matches no command, so whatever is about commands would have no effect. */
function accessRuleErrors(rule: RuleDefinition): RuleError[] {
  if (!isAccessOnly(rule)) return [];
  const cause = "A rule with port or credential matches no command";
  const errors: RuleError[] = [];
  for (const key of [...commandKeysOf(rule), ...(["needs", "loses"] as const).filter((one) => rule[one])])
    errors.push({ key, message: `${cause}, so it cannot have ${key}. Remove it, or write two rules.` });
  for (const key of ["match", "no_match"] as const) {
    const fix = "Remove them, and try the rule with `ptygate policy explain --connect HOST:PORT`.";
    if (rule[key]?.length) errors.push({ key, message: `${cause}, and examples are commands. ${fix}` });
  }
  for (const [index, exception] of listOf(rule.unless).entries()) {
    const refuse = (message: string): unknown => errors.push({ key: "unless", index, message });
    for (const key of commandKeysOf(exception)) refuse(`${cause}, so its unless cannot have ${key}. Remove it.`);
    if (exception.credential && !rule.credential)
      refuse('Only a rule with credential can make an exception for one. Add credential = "*" to the rule.');
    else if (exception.port && !(rule.credential ?? rule.host ?? rule.port))
      refuse('Only a rule on connections can make an exception for a port. Add host = "*" to the rule.');
  }
  return errors;
}

/** The errors that the schema cannot find. Examples are checked only if the conditions are valid. */
export function ruleErrors(definition: RuleDefinition): RuleError[] {
  const errors = [
    ...conditionErrors(definition),
    ...annotationErrors(definition),
    ...accessRuleErrors(definition),
    ...listOf(definition.unless).flatMap((unless, index) =>
      conditionErrors(unless, { key: "unless", index, message: "" }),
    ),
  ];
  return errors.length > 0 ? errors : [...exampleErrors(definition, "match"), ...exampleErrors(definition, "no_match")];
}
