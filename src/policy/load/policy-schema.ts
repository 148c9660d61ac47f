import { z } from "zod";
import { LEVELS } from "../levels.js";
import { credentialSchema, hostPatterns } from "../network/credential-schema.js";
import { quorum, ruleSchema } from "../rules/rule-schema.js";
import { HOST_ENTRY } from "../ssh-host-pattern.js";
import { argumentSchema, upstreamSchema } from "../upstream/upstream-schema.js";

export const POLICY_FORMAT = 1;

const integer = (min: number, max: number): z.ZodInt => z.int().min(min).max(max);
const DAY_SECONDS = 86_400;
// Node's timers overflow a little past 24 days.
const seconds = integer(1, 24 * DAY_SECONDS);
const rate = integer(1, 1_000_000_000);
const level = z.enum(LEVELS);
const paths = z.array(z.string().min(1).max(1024));
const matching = (maxLength: number, pattern: RegExp, fix: string) =>
  z.array(z.string().max(maxLength).regex(pattern, fix));
const names = matching(256, /^[\w*?.-]+$/, "Write one variable's name, with * or ? as wildcards.");
const HOST_FIX = "Write HOST or USER@HOST, then :PORT if you like, with * or ? as wildcards and IPv6 in [brackets].";
const hosts = matching(512, HOST_ENTRY, HOST_FIX);
const devices = matching(1024, /^~?\//, "Write the device's absolute path, such as /dev/ttyUSB0.");
const text = z.string().min(1).max(4096);
const loopback = z
  .string()
  .regex(/^(127\.0\.0\.1|\[::1\]|localhost):\d{1,5}$/, "Write 127.0.0.1:PORT, [::1]:PORT or localhost:PORT.");

const users = z.array(
  z.string().regex(/^(\*|@?[^\s:/@*][^:/*]{0,127})$/, "Write a user's name, @GROUP, or * for all."),
);

const section = <Shape extends z.ZodRawShape>(shape: Shape) => z.strictObject(shape).partial();

/** What one policy file may contain. `policies/policy.schema.json` is generated from it. */
export const fileSchema = section({
  $schema: z.string().describe("Where an editor finds this schema."),
  version: z.literal(POLICY_FORMAT).describe("The version of this format."),
  level: level.describe("The preset to start from."),
  min_level: level.describe("System layer only: the lowest level that anyone may choose."),
  locked: z
    .boolean()
    .describe("System layer only: later layers cannot loosen its settings, nor the preset's rules and paths."),
  overrides: z.array(z.string().min(1)).describe("Ids of rules from earlier files that no longer apply."),
  rule: z.array(ruleSchema).describe("Rules. The strictest one that matches wins."),
  upstream: z.record(z.string(), upstreamSchema).describe("MCP servers to serve through the gate, by name."),
  argument: z.array(argumentSchema).describe("Arguments of upstream tools that are paths, commands or SQL."),
  paths: section({
    write: paths.describe("Places outside the workspace that may be written."),
    read_only: paths.describe("Paths that may be read but not changed."),
    hide: paths.describe("Paths that may be neither read nor changed."),
    disposable: paths.describe("Paths in the workspace that may be deleted while git tracks nothing in them."),
  }),
  network: section({
    allow: hostPatterns.describe(
      'Where programs may connect without a question: HOST, *.DOMAIN, HOST:PORT, an address, a CIDR range, or "*".',
    ),
    deny: hostPatterns.describe("Where they may never connect, whatever allows it."),
  }),
  credential: z
    .record(z.string(), credentialSchema)
    .describe("Tokens that programs can use but not read, by name. Each is sent only to its own hosts."),
  env: section({
    keep: names.describe("Variables that terminals get, though the level would drop them."),
    drop: names.describe("Variables that terminals do not get."),
  }),
  terminal: section({
    shell: z.string().min(1).describe("The shell of a new terminal, by name or path."),
    cols: integer(20, 1000).describe("The width of a new terminal."),
    rows: integer(2, 500).describe("The height of a new terminal."),
    idle_seconds: seconds.describe("A terminal at its prompt is closed when nobody has used it for this long."),
  }),
  limits: section({
    calls_per_minute: rate.describe("Tool calls a minute for one principal."),
    execs_per_minute: rate.describe("Programs that one terminal starts a minute after its burst. Further ones wait."),
    exec_burst: rate.describe("Programs that one terminal may start at full speed."),
    terminals: integer(1, 10_000).describe("Open terminals for one principal."),
    pending_approvals: integer(1, 10_000).describe("Unanswered requests for one principal."),
    processes: integer(16, 4_194_304).describe("Processes and threads in one sandbox. The kernel exempts root."),
    memory_mb: integer(64, 2 ** 30).describe("Private memory of each process in a sandbox."),
    tools: z.record(z.string().min(1), rate).describe("Calls a minute for one tool, by its name."),
    redis: text.describe("A redis or rediss URL, through which hosts share their rate limits."),
  }),
  sandbox: section({
    backend: z.enum(["auto", "landlock"]).describe("`auto` takes bubblewrap, and Landlock where that does not work."),
  }),
  scratch: section({
    retain_days: integer(1, 36_500).describe("A sandbox's private /tmp is deleted this long after its last use."),
    retain_bytes: integer(4096, 2 ** 50).describe(
      "When a user's unused scratch exceeds this size, the largest is deleted.",
    ),
  }),
  undo: section({
    enabled: z.boolean().describe("Record what each command changes in the workspace, so that it can be undone."),
    max_file_bytes: integer(1, 2 ** 40).describe("The content of a larger file is not saved."),
    retain_days: integer(1, 36_500).describe("A change can be undone for this long."),
    retain_bytes: integer(4096, 2 ** 50).describe("The most that one workspace's undo store may take."),
  }),
  ssh: section({
    hosts: hosts.describe("Hosts that a terminal may be opened on without a question: [USER@]HOST[:PORT]."),
    config: text.describe("An ssh_config file to use in place of the user's own."),
  }),
  serial: section({
    devices: devices.describe("Devices that a terminal may be opened on without a question."),
  }),
  console: section({
    listen: loopback.describe("The loopback address and port of the web console. Port 0 takes any that is free."),
    url: text.describe("The origin at which a proxy serves the web console."),
  }),
  http: section({
    listen: z
      .string()
      .regex(/^([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}$/, "Write HOST:PORT, with IPv6 in [brackets].")
      .describe("The address and port of MCP over HTTP, which is off without it."),
    url: text.describe("The origin at which clients reach it, where that is not the address in `listen`."),
    tls_cert: text.describe("A PEM file with the certificate and its chain."),
    tls_key: text.describe("A PEM file with the certificate's private key."),
    allow_plaintext: z.boolean().describe("Listen beyond loopback without TLS."),
    jwt_issuer: text.describe("The identity provider whose JWTs are accepted, as named in the `iss` claim."),
    jwt_audience: text.describe("The `aud` that a JWT must have."),
    jwt_keys_url: text.describe("The URL of the provider's key set."),
    jwt_roles_claim: text.describe("The claim that lists a JWT's roles. Without this setting every JWT is an agent."),
    jwt_user_claim: text.describe("The claim that names the person, and on a service the user that shells run as."),
    workspace: text.describe("The workspace of a caller whose token names none."),
  }),
  service: section({
    agents: users.describe("Users and @groups that may run agents. Default: all."),
    approvers: users.describe("Users and @groups that answer requests."),
    auditors: users.describe("Users and @groups that read everyone's records."),
    admins: users.describe("Users and @groups that may do all that, and administer the gate. Root always does."),
    self_approval: z.boolean().describe("People may approve the requests of their own agents."),
    required: z.boolean().describe("A user's own daemon serves no agent, so none runs while the service is down."),
    allow_root: z.boolean().describe("Shells may run as root."),
    run_as: z.string().min(1).max(128).describe("The user that shells run as, for a token that names none."),
  }),
  approval: section({
    quorum: quorum.describe("How many different people must approve each request."),
    expire_seconds: seconds.describe("How long a request waits for its answer."),
    unattended: z.boolean().describe("Nobody is there to answer: whatever would ask is denied at once."),
    client_dialog: z.boolean().describe("An answer in the MCP client's own dialog counts."),
    webhook: text.describe("An http or https URL that is notified of each request."),
    desktop: z.boolean().describe("Show desktop notices and password dialogs."),
  }),
  audit: section({
    sync: z.boolean().describe("Each decision reaches the disk before its action starts."),
    recordings: z.boolean().describe("Record what each terminal shows."),
    recording_max_bytes: integer(1024, 2 ** 40).describe("The size at which one recording stops."),
    rotate_bytes: integer(4096, 2 ** 40).describe("The size at which the audit log starts a new file."),
    retain_days: integer(1, 36_500).describe("Audit files older than this are deleted."),
    retain_bytes: integer(4096, 2 ** 50).describe(
      "The oldest audit files are deleted when their total exceeds this size.",
    ),
    forward_url: text.describe("An http or https URL that audit records are sent to."),
    forward_token_file: text.describe("A file that contains the token for forward_url."),
  }),
  log: section({
    level: z
      .enum(["fatal", "error", "warn", "info", "debug", "trace", "silent"])
      .describe("How much the daemon writes to its own log. The audit log is not affected."),
  }),
}).meta({ title: "ptygate policy" });

export type PolicyFile = z.infer<typeof fileSchema>;

export type JsonSchema = z.core.JSONSchema.JSONSchema;

let jsonSchema: JsonSchema | undefined;

export function policyJsonSchema(): JsonSchema {
  // Draft 7 is the newest that TOML editors support.
  jsonSchema ??= z.toJSONSchema(fileSchema, { target: "draft-7" });
  return jsonSchema;
}
