// A human who approves `echo 'npm test' > .git/hooks/pre-commit` has seen that file's new content.

const ECHO = /\b(?:echo|printf) +(?:'([^']*)'|"([^"]*)"|([\w ./=-]*[\w./=-])) *(?:>>?|\| *tee(?: -a)?) *([^\s;&|]+)/g;
const HERE_DOCUMENT = /^cat (.*<<-? *["']?(\w+).*)\n([\s\S]*?)\n\2$/gm;
/** The patterns take quadratic time at worst. */
const MAX_COMMAND_CHARS = 8192;

/** The texts that a command visibly redirects to `path`. */
function textsFor(path: string, command: string): string[] {
  const isTarget = (word = ""): boolean => word === path || path.endsWith(`/${word.replace(/^\.\//, "")}`);
  const echoed = [...command.matchAll(ECHO)].flatMap(([, single, double, bare, target]) =>
    isTarget(target) ? (single ?? double ?? bare ?? "").replaceAll("\\n", "\n") : [],
  );
  const documents = [...command.matchAll(HERE_DOCUMENT)].flatMap(([, line = "", , text = ""]) =>
    isTarget(/> *([^\s;&|]+)/.exec(line)?.[1]) ? text : [],
  );
  return [...echoed, ...documents];
}

/** Whether `after` is a text that the command writes or appends to `path`. */
export function isSpelledOut(command: string, path: string, before: string, after: string): boolean {
  const texts = command.length > MAX_COMMAND_CHARS ? [] : textsFor(path, command);
  return texts.some((text) => [text, before + text].some((expected) => expected.trim() === after.trim()));
}
