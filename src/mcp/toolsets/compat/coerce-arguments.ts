import type { Tool as ListedTool } from "@modelcontextprotocol/server";
import type { ToolArguments } from "../../tool.js";

/** Text that is no JSON stays text, for the schema to refuse. */
function parsed(text: string): unknown {
  try {
    return JSON.parse(text.replace(/^\s*(?:true|false)\s*$/i, (word) => word.toLowerCase()));
  } catch {
    return text;
  }
}

/** Some clients send every value as a string. With `nestedIn`, arguments may also come inside that one. */
export function coerceArguments(
  args: ToolArguments,
  schema: ListedTool["inputSchema"],
  nestedIn?: string,
): ToolArguments {
  const isText = (name: string): boolean => (schema.properties?.[name] as { type?: string })?.type === "string";
  const typed = Object.entries(args)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => [name, typeof value === "string" && !isText(name) ? parsed(value) : value] as const);
  const nested = typed.find(([name]) => name === nestedIn)?.[1];
  const flat = Object.fromEntries(typed.filter(([name]) => name !== nestedIn));
  const isObject = typeof nested === "object" && nested !== null && !Array.isArray(nested);
  const inner = isObject && coerceArguments(nested as ToolArguments, schema);
  // One that is given twice, and differently, is left for the schema to refuse.
  const agrees = inner && Object.keys(inner).every((name) => (flat[name] ?? inner[name]) === inner[name]);
  return agrees ? { ...flat, ...inner } : Object.fromEntries(typed);
}
