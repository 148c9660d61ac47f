// A call to an upstream server, as the policy judges it.
import type { Annotation, ToolRequest, UpstreamCall } from "../../policy/request.js";
import { UPSTREAM_SEPARATOR } from "../../policy/upstream/upstream-schema.js";
import type { Exposed } from "../../upstream/exposed-names.js";
import type { MethodOperation, Tool } from "../../upstream/types.js";

/** Only explicit hints count: by the protocol's defaults, every tool without annotations is destructive. */
function annotationsOf({ annotations = {} }: Tool): Annotation[] {
  const { destructiveHint, readOnlyHint, openWorldHint } = annotations;
  const isDestructive = destructiveHint === true && readOnlyHint !== true;
  const declared = {
    destructive: isDestructive,
    writes: isDestructive || readOnlyHint === false,
    open_world: openWorldHint,
  };
  return (Object.keys(declared) as Annotation[]).filter((annotation) => declared[annotation]);
}

interface Server {
  readonly name: string;
  readonly directory?: UpstreamCall["directory"];
}

export function toolRequest(
  { name: server, directory }: Server,
  tool: string,
  { item, aliases }: Exposed<Tool>,
  args: UpstreamCall["arguments"],
): ToolRequest {
  const required = item.inputSchema.required ?? [];
  const upstream = { server, arguments: args, aliases, annotations: annotationsOf(item), required, directory };
  return { kind: "tool", tool, upstream };
}

/** No exposed tool name has a slash, so these cannot collide with one. */
export const methodName = (server: string, kind: "resource" | "prompt"): string =>
  server + UPSTREAM_SEPARATOR + (kind === "resource" ? "resources/read" : "prompts/get");

export function methodRequest({ name: server, directory }: Server, { kind, ...args }: MethodOperation): ToolRequest {
  const upstream = { server, arguments: args, aliases: [], annotations: [], required: [], directory };
  return { kind: "tool", tool: methodName(server, kind), upstream };
}
