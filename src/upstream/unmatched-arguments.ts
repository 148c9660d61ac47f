import { isTable } from "../common/plain-object.js";
import { foldedName, toolGlobOf } from "../policy/analyze/upstream-arguments.js";
import { listOf } from "../policy/rules/rule-schema.js";
import { type ArgumentDeclaration, UPSTREAM_SEPARATOR } from "../policy/upstream/upstream-schema.js";
import { byExposedName } from "./exposed-names.js";

interface Offered {
  readonly name: string;
  readonly inputSchema?: unknown;
}

const firstSegmentOf = (name: string): string => foldedName(name).replace(/\..*/s, "");

/** A tool that lists no arguments may take any. */
function mayTake({ inputSchema }: Offered, name: string): boolean {
  const listed = Object.keys((isTable(inputSchema) && inputSchema.properties) || {}).map(firstSegmentOf);
  return listed.length === 0 || [...listed, "*"].includes(firstSegmentOf(name));
}

/** A warning for each declaration that names this server and matches none of its tools, wholly or in part, as after a typo. */
export const unmatchedArgumentWarnings = (
  server: string,
  tools: readonly Offered[],
  declared: readonly ArgumentDeclaration[],
): string[] =>
  declared.flatMap((one) => {
    const [globs, names] = [listOf(one.tool), listOf(one.name)];
    if (tools.length === 0 || !globs.every((glob) => glob.startsWith(server + UPSTREAM_SEPARATOR))) return [];
    const matching = [...byExposedName(server, tools)].filter(([name, { aliases }]) =>
      [name, ...aliases].some((spelling) => toolGlobOf(one).test(spelling)),
    );
    const unmatched = names.filter((name) => !matching.some(([, { item }]) => mayTake(item, name)));
    if (unmatched.length === 0) return [];
    const quoted = unmatched.map((name) => JSON.stringify(name)).join(" or ");
    const cause = matching.length > 0 ? `no such tool takes ${quoted}` : "the server has no such tool";
    const effect = unmatched.length < names.length ? "less than it names" : "nothing";
    return `The [[argument]] for ${globs.join(", ")} judges ${effect}: ${cause}.`;
  });
