import { z } from "zod";
import { needsShape, words } from "../rules/rule-schema.js";

const some = words.optional();
const yes = z.boolean().optional();

const entries = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z
    .array(
      z.strictObject({ program: words, subcommand: some, flags: some, and_flags: some, unless_flags: some, ...shape }),
    )
    .default([]);

/** The tables whose entries each name a program. */
export const programTables = {
  options: entries({
    values: some,
    global_values: some,
    abbreviates: yes,
    no_clusters: yes,
    stops: yes,
    bundled: yes,
    help: some,
    no_help: yes,
  }),
  paths: entries({
    read: some,
    write: some,
    delete: some,
    text: some,
    list: some,
    fetch: some,
    chdir: some,
    recursive: z.union([z.boolean(), words]).optional(),
    default: z.string().optional(),
    transfer: z.enum(["copy", "move", "link"]).optional(),
    creates: yes,
    hosts: yes,
    searches: yes,
    globs: yes,
    pathspecs: yes,
    partly: yes,
  }),
  wrapper: entries({
    skip: z.number().int().optional(),
    entry: some,
    separated: yes,
    in_process: yes,
    perhaps: yes,
    becomes: z.string().optional(),
    except: some,
    settings: some,
    joins: yes,
    chains: yes,
    script: some,
    shell: yes,
    same_shell: yes,
    assignments: yes,
    remote: yes,
    chdir: some,
    feeds: yes,
    placeholder: some,
  }),
  interpreter: entries({ code: some, filter: yes }),
  downloader: entries({ saves: some }),
  output: entries({ prints: z.string().optional(), lists: yes, passes: z.enum(["all", "lines"]).optional() }),
  reader: entries({ kind: z.enum(["shell", "editor", "client"]) }),
  needs: entries(needsShape),
  helpers: entries({}),
  passive: entries({}),
  backup: entries({ covers: words }),
  repository: entries({ folder: z.string(), elsewhere: words, covers: words }),
};

/** One file of policies/tables/. docs/rules.md says what each key means. */
export const tablesSchema = z.strictObject({
  ...programTables,
  variable: z.array(z.strictObject({ name: words, holds: z.enum(["code", "command", "prompt"]) })).default([]),
  built: z.array(z.strictObject({ name: words })).default([]),
  verdict: z.array(z.strictObject({ id: z.string(), reason: z.string(), hint: z.string().optional() })).default([]),
});

export type Tables = z.infer<typeof tablesSchema>;
