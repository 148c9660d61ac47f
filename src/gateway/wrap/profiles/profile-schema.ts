// The files in policies/agents/. docs/wrap-profiles.md says what each key means.
import { z } from "zod";

const text = z.string().min(1);
const list = z.array(text).min(1);
/** `$VARIABLE`, or `FILE:dotted.path` with the id of one of the profile's files. */
const reference = z.string().regex(/^(?:\$\w+|\w+:\S+)$/);
const references = z.array(reference).min(1);
const urls = z.array(z.url({ protocol: /^https$/ })).min(1);
/** Where the table's facts come from. */
const source = text;

const folderSchema = z.strictObject({
  source,
  variable: text,
  default: text,
  inside: text.optional(),
  beside: list.optional(),
  link: list.optional(),
  shared: list.optional(),
  hide: list.optional(),
});

const fileSchema = z.strictObject({
  source,
  format: z.enum(["json", "toml", "dotenv"]),
  folder: text.optional(),
  names: list.optional(),
  from: list.optional(),
  secret: z.literal(true).optional(),
  set: z.record(text, z.union([z.string(), z.boolean()])).optional(),
  off_unless: z.record(text, text).optional(),
  unset: list.optional(),
  only: list.optional(),
  key_tails: list.optional(),
});

const loginSchema = z.strictObject({
  file: text,
  access: text,
  refresh: text,
  expires: text.optional(),
  refresh_expires: text.optional(),
  id_token: text.optional(),
  refreshed_at: text.optional(),
  urls,
  token_url: z.url({ protocol: /^https$/ }),
  token_url_from: reference.optional(),
  encoding: z.enum(["json", "form"]),
  client_id: text,
  client_secret: z.strictObject({ package: text, files: list, pattern: text }).optional(),
  locks: list.optional(),
});

const endpoint = {
  urls: urls.optional(),
  url_from: references.optional(),
  also_from: references.optional(),
  keys: references.optional(),
  key_names: references.optional(),
  always: z.literal(true).optional(),
  login: loginSchema.optional(),
};

const serviceSchema = z.strictObject({
  source,
  name: text,
  is_model: z.literal(true).optional(),
  ...endpoint,
  known: z.record(text, z.strictObject(endpoint)).optional(),
});

export const profileSchema = z.strictObject({
  title: text,
  programs: list,
  process: z.strictObject({
    source,
    args: list.optional(),
    helpers: list,
    preamble: list.optional(),
    sandbox_flag: text.optional(),
    own: list.optional(),
    shell_text: z.strictObject({ pattern: text, is_quoted: z.literal(true).optional() }).optional(),
    env: z.record(text, z.string()),
    pass: list,
    quiet_hosts: list.optional(),
    code_caches: list.optional(),
    outside: z.array(text),
    login_command: text,
  }),
  folder: z.record(text, folderSchema),
  file: z.record(text, fileSchema),
  service: z.array(serviceSchema).min(1),
  setup: z.strictObject({
    client: text,
    server: references,
    args: list.optional(),
    project_files: list.optional(),
    marks: list.optional(),
  }),
  notice: z.array(z.strictObject({ source, when: references, equals: list.optional(), say: text })).optional(),
});

export type AgentProfile = z.infer<typeof profileSchema> & { readonly name: string };
export type FolderEntry = z.infer<typeof folderSchema>;
export type FileEntry = z.infer<typeof fileSchema>;
export type LoginEntry = z.infer<typeof loginSchema>;
export type ServiceEntry = z.infer<typeof serviceSchema>;
