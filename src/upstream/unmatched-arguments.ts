import { isTable } from "../common/tables.js";
import { foldedName, toolGlobOf } from "../policy/analyze/upstream-arguments.js";
import { listOf } from "../policy/rules/rule-schema.js";
import { type ArgumentDeclaration, UPSTREAM_SEPARATOR } from "../policy/upstream/upstream-schema.js";
import { byExposedName } from "./exposed-names.js";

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

/** A warning for each declaration that names this server and fits none of its tools, wholly or in part, as after a slip of the pen. */
export const unmatchedArgumentWarnings = (
  server: string,
  tools: readonly Offered[],
  declared: readonly ArgumentDeclaration[],
): string[] =>
  declared.flatMap((one) => {
    const [globs, names] = [listOf(one.tool), listOf(one.name)];
    if (tools.length === 0 || !globs.every((glob) => glob.startsWith(server + UPSTREAM_SEPARATOR))) return [];
    const meant = [...byExposedName(server, tools)].filter(([name, { aliases }]) =>
      [name, ...aliases].some((spelling) => toolGlobOf(one).test(spelling)),
    );
    const idle = names.filter((name) => !meant.some(([, { item }]) => mayTake(item, name)));
    if (idle.length === 0) return [];
    const quoted = idle.map((name) => JSON.stringify(name)).join(" or ");
    const cause = meant.length > 0 ? `no such tool takes ${quoted}` : "the server has no such tool";
    const effect = idle.length < names.length ? "less than it names" : "nothing";
    return `The [[argument]] for ${globs.join(", ")} judges ${effect}: ${cause}.`;
  });
