import { spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter, join } from "node:path";
import { text } from "node:stream/consumers";
import { GateError } from "../../../common/errors.js";
import { childStdio } from "../../../common/process/children.js";
import { printable } from "../../../common/text/printable.js";
import type { Remote } from "../../../policy/request.js";
import type { ProgramSpec } from "../../../sandbox/supervisor/launch-plan.js";
import { SCRIPTS } from "../../open/environment.js";
import { findProgram } from "../find-program.js";
import { accountHomeOr, namedConfigOf, type SshConfigContext } from "./ssh-config.js";

type SshHost = Extract<Remote, { kind: "ssh" }>;

/** The user's side of a connection. ssh runs outside the gate, so the agent chooses nothing here but `keyFile`. */
export interface SshUser extends SshConfigContext {
  /** Where programs are looked for. */
  readonly folders: readonly string[];
  readonly keyFile?: string;
}

const RESOLVE_MS = 15_000;

/** These override the configuration: the remote host gets a terminal, and no access to local keys or ports. */
const FORCED = [
  "EscapeChar=none",
  "ForwardAgent=no",
  "ForwardX11=no",
  "GSSAPIDelegateCredentials=no",
  "ClearAllForwardings=yes",
  "Tunnel=no",
  "RemoteCommand=none",
  "ControlMaster=no",
  "LogLevel=ERROR",
];

/** Each replaces the matching values, if `ssh -G` lists the option. Older releases refuse an option that they lack. */
const REPLACED: readonly [option: string, values: RegExp, by: string][] = [
  // `no` would also let a changed key pass.
  ["stricthostkeychecking", /^(?:false|no|off)$/, "accept-new"],
  ["connecttimeout", /^none$/, "15"],
  // Without it a dead connection is never noticed.
  ["serveraliveinterval", /^0$/, "10"],
  // It delays each key by 20 ms, to hide a rhythm that an agent does not have.
  ["obscurekeystroketiming", /./, "no"],
  ["forkafterauthentication", /^yes$/, "no"],
  ["stdinnull", /^yes$/, "no"],
  ["sessiontype", /^(?!default$)/, "default"],
];

/** A host's own console takes no command, so only ssh itself can say when the login is over. */
const FOR_CONSOLE = [
  "ControlPath=none",
  "PermitLocalCommand=yes",
  'LocalCommand=SSH_ASKPASS_PROMPT=connected "$SSH_ASKPASS"',
];

async function resolvedSettings({ argv: [file, ...args], cwd, env }: ProgramSpec): Promise<Map<string, string>> {
  const child = spawn(file, args, { cwd, env, stdio: childStdio("ignore", "pipe", "pipe"), timeout: RESOLVE_MS });
  const streams = [child.stdout, child.stderr].map((stream) => (stream ? text(stream) : ""));
  const [settings = "", stderr = ""] = await Promise.all([...streams, once(child, "close").then(() => "")]);
  if (child.exitCode === 0) {
    return new Map(
      settings.split("\n").map((line) => [line.split(" ", 1)[0] ?? "", line.slice(line.indexOf(" ") + 1)]),
    );
  }
  throw new GateError("bad_config", {
    fault: "ssh_connect",
    what: "No terminal was opened.",
    why: `ssh could not read its configuration: "${printable(stderr.trim().slice(0, 400))}".`,
    next: "Ask the user to fix that file.",
  });
}

/** The arguments end with the host. `nonce` is for the marks of integration/askpass.sh. */
export async function sshCommand(
  { host, user, port }: SshHost,
  local: SshUser,
  nonce: string,
  isConsole: boolean,
): Promise<ProgramSpec> {
  const file = findProgram("ssh", local.folders);
  const variables = Object.entries(local.env).filter((pair): pair is [string, string] => pair[1] !== undefined);
  const env = {
    ...Object.fromEntries(variables),
    PATH: local.folders.join(delimiter),
    SHELL: "/bin/sh",
    TERM: "xterm-256color",
    SSH_ASKPASS: join(SCRIPTS, "askpass.sh"),
    SSH_ASKPASS_REQUIRE: "force",
    PTYGATE_LINK: nonce,
  };
  const accountHome = accountHomeOr(local.home);
  const config = namedConfigOf(local);
  const options = (settings: readonly string[]): string[] => settings.flatMap((setting) => ["-o", setting]);
  const args = [
    ...(config ? ["-F", config] : []),
    ...(user ? ["-l", user] : []),
    ...(port ? ["-p", `${port}`] : []),
    ...(local.keyFile ? ["-i", local.keyFile] : []),
    ...options([...FORCED, ...(isConsole ? FOR_CONSOLE : ["PermitLocalCommand=no"])]),
  ];
  const settings = await resolvedSettings({ argv: [file, "-G", ...args, "--", host], cwd: "/", env });
  const replaced = REPLACED.filter(
    ([option, values]) => settings.has(option) && values.test(settings.get(option) ?? ""),
  );
  const hasUsualHosts = settings.get("userknownhostsfile")?.endsWith("/.ssh/known_hosts2");
  const more = [
    ...replaced.map(([option, , by]) => `${option}=${by}`),
    ...(accountHome !== local.home && hasUsualHosts
      ? [`UserKnownHostsFile="${join(local.home, ".ssh/known_hosts")}"`]
      : []),
  ];
  return { argv: [file, "-tt", ...args, ...options(more), "--", host], cwd: "/", env };
}
