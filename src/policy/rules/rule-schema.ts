import { z } from "zod";
import { LEVELS } from "../levels.js";
import { MAX_PORT } from "../network/host-pattern.js";
import { ANNOTATIONS } from "../request.js";

const ACCESSES = ["read", "write", "delete", "name"] as const;
export type Access = (typeof ACCESSES)[number];

const PLACES = [
  "workspace",
  "disposable",
  "scratch",
  "writable",
  "outside",
  "home",
  "hidden",
  "read_only",
  "own",
  "installed",
] as const;
export type PathPlace = (typeof PLACES)[number];

const word = z.string().min(1);
const oneOrMore = <T extends z.ZodType>(item: T): z.ZodUnion<readonly [T, z.ZodArray<T>]> =>
  z.union([item, z.array(item).min(1)]);
export const words = oneOrMore(word);
export const quorum = z.int().min(1).max(20);
const count = z.number().int().min(0);

export const listOf = <T>(value: T | readonly T[] | undefined): readonly T[] =>
  value === undefined ? [] : Array.isArray(value) ? value : [value as T];

const pathSchema = z.strictObject({
  access: oneOrMore(z.enum(ACCESSES))
    .optional()
    .describe("What the command does to the path. `name` is an argument whose use is not known. Default: any."),
  in: oneOrMore(z.enum(PLACES)).optional().describe("The path resolves to one of these places."),
  glob: words.optional().describe("The resolved path matches one of these. `~` is home; relative is in the workspace."),
  autorun: z.boolean().optional().describe("Adds the protected files of policies/autorun.toml to `glob`."),
  except: words.optional().describe("The resolved path matches none of these globs."),
  many: z.boolean().optional().describe("True: a whole folder, a pattern or a search. False: one named file."),
});

export const needsShape = {
  read: words.optional().describe('Hidden paths and sockets that it may use: "~/.kube", "$SSH_AUTH_SOCK".'),
  write: words.optional().describe("Paths that it may also change."),
  remotes: z.boolean().optional().describe("It may change the git repositories on this machine that it pushes to."),
  env: words.optional().describe("Globs of dropped variables that it gets."),
  token: words.optional().describe('The names of the brokered tokens that it may use with no second question: "npm".'),
  network: z.boolean().optional().describe("It gets the open network: no connection of its own is judged."),
  unconfined: z.boolean().optional().describe("It runs in no sandbox, and still under the exec gate."),
  setuid: z.boolean().optional().describe("It is a setuid program, and runs under neither sandbox nor exec gate."),
};

const needsSchema = z.strictObject(needsShape);

const conditions = {
  program: words.optional().describe("Globs of the program's name, without its folder."),
  subcommand: words
    .optional()
    .describe('The words after the program, options aside, such as "s3 rm". Each is a glob; `**` is any words.'),
  flags: words.optional().describe('Any of these options is given: "-f", "--force", or "--prune=now" with a value.'),
  all_flags: z.array(words).min(1).optional().describe("Each entry is given. An entry may be a list of spellings."),
  args: words.optional().describe("Any argument matches any of these globs."),
  all_args: z.array(word).min(1).optional().describe("Each of these globs matches some argument."),
  operands: words.optional().describe("Any operand after the subcommand matches any of these globs."),
  min_operands: count.optional().describe("At least this many operands follow the subcommand."),
  max_operands: count.optional().describe("At most this many operands follow the subcommand."),
  input: words
    .optional()
    .describe("Regular expressions (RE2) on text that the program gets: arguments, pipes, heredocs or typed lines."),
  script: words
    .optional()
    .describe("Regular expressions (RE2), one of which is found in each piece of code that the command is given."),
  path: pathSchema.optional().describe("One path of the command matches all of these."),
  env: words.optional().describe('A variable is set for the command: "NAME" or "NAME=VALUE", both globs.'),
  downloaded: z.boolean().optional().describe("The command runs code that a downloader fetched in the same line."),
  remote: z.boolean().optional().describe("The command runs on another host or in a container."),
  host: words
    .optional()
    .describe("Globs of the host that a program connects to, or of the host or container that a command runs on."),
  port: oneOrMore(z.int().min(1).max(MAX_PORT))
    .optional()
    .describe("The port that a program connects to. The rule then matches no command."),
  credential: words
    .optional()
    .describe(
      "Globs of the credential that a program uses: ssh, sign, or a token's name. The rule matches only that use.",
    ),
  device: words.optional().describe("Globs of the path of the terminal's serial device, or of a symlink to it."),
  via: words.optional().describe("Globs of a wrapper that starts the command, such as sudo, xargs or ssh."),
  tool: words.optional().describe("Globs of the MCP tool's name."),
  arguments: z
    .record(word, oneOrMore(z.union([z.string(), z.number(), z.boolean()])))
    .optional()
    .describe("For an upstream tool: globs of the value of each named argument."),
  annotation: oneOrMore(z.enum(ANNOTATIONS)).optional().describe("The upstream server annotates its tool with this."),
  judged_arguments: z
    .boolean()
    .optional()
    .describe("For an upstream tool: an argument is judged as a path, a shell command or SQL."),
  principal: words.optional().describe("Globs of the caller's name."),
  unconfined: z.boolean().optional().describe("The call is to run outside the sandbox."),
};

const conditionsSchema = z.strictObject(conditions);

export const ruleSchema = z.strictObject({
  id: word.describe("A name that no other rule has, such as team.no-prod-kubectl."),
  decision: z
    .enum(["allow", "ask", "deny"])
    .describe("The strictest matching rule wins. `allow` only lifts the default for what no rule or list allows."),
  reason: word.describe("Why, in one sentence. The agent and the human both read it."),
  hint: word.optional().describe("What the agent could do instead."),
  levels: z.array(z.enum(LEVELS)).min(1).optional().describe("The levels at which the rule applies. Default: all."),
  loses: z
    .enum(["files", "changes", "untracked"])
    .optional()
    .describe("What the command destroys: the matched paths, or a repository's uncommitted or untracked work."),
  needs: needsSchema.optional().describe("What the command gets beyond the sandbox, once a human approves it."),
  quorum: quorum.optional().describe("How many different people must approve what this rule asks about."),
  ...conditions,
  unless: oneOrMore(conditionsSchema)
    .optional()
    .describe("Conditions, such as a dry run, under which the rule does not match. Of a list, any one is enough."),
  match: z.array(word).optional().describe("Command lines that the rule must match. Checked at load."),
  no_match: z.array(word).optional().describe("Command lines that the rule must not match. Checked at load."),
});

export type RuleDefinition = z.infer<typeof ruleSchema>;
export type NeedsDefinition = z.infer<typeof needsSchema>;
export type Conditions = z.infer<typeof conditionsSchema>;
export type PathCondition = z.infer<typeof pathSchema>;

/** A rule's own conditions, followed by each of its `unless` exceptions. */
export const conditionSetsOf = (rule: RuleDefinition): Conditions[] => [rule, ...listOf(rule.unless)];

export const CONDITION_KEYS = Object.keys(conditions) as readonly (keyof Conditions)[];
