import { z } from "zod";
import { needsShape, words } from "../rules/rule-schema.js";

/** No double underscore, so that `NAME__tool` splits one way only. */
export const UPSTREAM_NAME = /^(?=.{1,32}$)[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*$/;
export const UPSTREAM_NAME_RULE = "A name has up to 32 letters, digits, dashes and single underscores between them.";
export const UPSTREAM_SEPARATOR = "__";

const text = z.string().min(1).max(4096);
const { read, write, env, network, unconfined } = needsShape;

export const upstreamSchema = z
  .strictObject({
    command: text.describe("The program of a server that speaks over stdio."),
    args: z.array(z.string()).describe("Its arguments."),
    cwd: text.describe("Its directory. Default: the workspace, or an empty one if it has a credential or needs."),
    env: z.record(z.string(), z.string()).describe("Its variables. A value may name one of the client's."),
    needs: z.strictObject({ read, write, env, network, unconfined }).describe("What it gets beyond the sandbox."),
    url: text.describe("The address of a server that speaks Streamable HTTP."),
    headers: z.record(z.string(), z.string()).describe("Sent with each request to it."),
    sampling: z.boolean().describe("It may ask the client's model."),
    elicitation: z.boolean().describe("It may put a form to the user."),
    start_seconds: z.int().min(1).max(3600).describe("How long it may take to start."),
    call_seconds: z.int().min(1).max(86_400).describe("How long a call may take without an answer or progress."),
    max_result_bytes: z.int().min(1024).max(64_000_000).describe("The largest message that is accepted from it."),
  })
  .partial();

export type UpstreamDefinition = z.infer<typeof upstreamSchema>;

export const UPSTREAM_DEFAULTS = { start_seconds: 30, call_seconds: 45, max_result_bytes: 8_000_000 } as const;

/** One server in effect. Its definition contains credentials, so show it only through `maskedDefinition`. */
export interface Upstream {
  readonly name: string;
  readonly definition: UpstreamDefinition;
  /** `FILE:LINE` */
  readonly source: string;
  /** If so, the name refers to this server in one workspace only. */
  readonly isFromProject: boolean;
}

export const argumentSchema = z.strictObject({
  tool: words.describe("Globs of an upstream tool's name."),
  name: words.describe('The argument, or a dotted path such as "files.path". Lists are searched too.'),
  is: z
    .enum(["path", "read", "write", "delete", "shell", "sql"])
    .describe("A path, one that the tool reads, writes or deletes, a shell command, or SQL."),
  relative_to: text.optional().describe("The folder where a relative path starts. Default: the workspace."),
  recursive: z.boolean().optional().describe("The tool also reads or writes all that is under the path."),
  program: text.optional().describe("For SQL: the client whose rules judge it. Default: psql."),
});

export type ArgumentDeclaration = z.infer<typeof argumentSchema>;
