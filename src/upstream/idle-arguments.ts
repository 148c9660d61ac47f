import { isTable } from "../common/tables.js";
import { foldedName, toolGlobOf } from "../policy/judging/tool-arguments.js";
import { listOf } from "../policy/rule-schema.js";
import { type ArgumentDeclaration, SEPARATOR } from "../policy/upstream-schema.js";
import { named } from "./names.js";

interface Offered {
  readonly name: string;
  readonly inputSchema?: unknown;
}

const firstStepOf = (name: string): string => foldedName(name).replace(/\..*/s, "");

/** A tool that lists no arguments may take any. */
function mayTake({ inputSchema }: Offered, name: string): boolean {
  const listed = Object.keys((isTable(inputSchema) && inputSchema.properties) || {}).map(firstStepOf);
  return listed.length === 0 || [...listed, "*"].includes(firstStepOf(name));
}

/** A warning for each declaration that names this server and fits none of its tools, as after a slip of the pen. */
export const idleArguments = (
  server: string,
  tools: readonly Offered[],
  declared: readonly ArgumentDeclaration[],
): string[] =>
  declared.flatMap((one) => {
    const [globs, names] = [listOf(one.tool), listOf(one.name)];
    if (tools.length === 0 || !globs.every((glob) => glob.startsWith(server + SEPARATOR))) return [];
    const meant = [...named(server, tools)].filter(([name, { aliases }]) =>
      [name, ...aliases].some((spelling) => toolGlobOf(one).test(spelling)),
    );
    if (meant.some(([, { item }]) => names.some((name) => mayTake(item, name)))) return [];
    const cause = meant.length > 0 ? `no such tool takes ${JSON.stringify(one.name)}` : "the server has no such tool";
    return `The [[argument]] for ${globs.join(", ")} judges nothing: ${cause}.`;
  });
