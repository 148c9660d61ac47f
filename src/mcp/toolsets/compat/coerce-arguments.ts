import type { Tool as ListedTool } from "@modelcontextprotocol/server";
import type { ToolArguments } from "../../tool.js";

/** Text that is not JSON is left for the schema to reject. */
function parsed(text: string): unknown {
  try {
    return JSON.parse(text.replace(/^\s*(?:true|false)\s*$/i, (word) => word.toLowerCase()));
  } catch {
    return text;
  }
}

/** Some clients send every value as a string. With `nestedIn`, arguments may also be nested in that argument. */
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
  // An argument that is given twice with different values is left for the schema to reject.
  const agrees = inner && Object.keys(inner).every((name) => (flat[name] ?? inner[name]) === inner[name]);
  return agrees ? { ...flat, ...inner } : Object.fromEntries(typed);
}
