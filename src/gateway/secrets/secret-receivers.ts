import { constants, readFileSync, readlinkSync } from "node:fs";
import { basename, resolve } from "node:path";
import type { SecretPrompt } from "../../approval/held-action.js";
import { tryOrUndefined } from "../../common/errors.js";
import { mayAccess } from "../../common/impersonation.js";
import {
  allProcesses,
  type ProcessStatus,
  processArgv,
  processCwd,
  processEnviron,
  processStatus,
} from "../../common/process/procfs.js";
import { ellipsize } from "../../common/text/format.js";
import { tablesFor } from "../../policy/tables/tables.js";
import { realPathOf } from "../../sandbox/disk.js";
import type { PathZones } from "../../sandbox/zones.js";
import { shellTextOf } from "../../shell/shell-text.js";
import { LOGIN_READER } from "../../terminal/backends/ssh/ssh-connection.js";
import type { PasswordPrompt } from "../../terminal/input/password-prompt.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { isShellCode } from "./password-input.js";

const OTHERS_NAMED = 3;
const MAX_NAME_CHARS = 80;

/** With one of these, an interpreter runs other code than its script. */
const LOADS_CODE = /^(?:PYTHON(?:PATH|HOME|USERBASE)|PERL5?(?:LIB|OPT)|RUBY(?:LIB|OPT)|NODE_(?:OPTIONS|PATH))$/;

/** Those of the terminal's own sandbox even during an elevated command, since that is where the agent has worked. */
type Zones = PathZones | undefined;

function agentCanWrite(path: string, zones: Zones): boolean {
  if (zones) return ["write", "scratch", "empty"].includes(zones.accessAt(realPathOf(path) ?? path));
  return mayAccess(path, constants.W_OK);
}

/** The files that a process runs code from. LD_PRELOAD and similar variables can load the agent's code into any program. */
function librariesOf(pid: number): string[] {
  const maps = tryOrUndefined(() => readFileSync(`/proc/${pid}/maps`, "utf8")) ?? "";
  return [...maps.matchAll(/^\S+ ..x. [^/\n]*(\/.*)$/gm)].map(([, path = ""]) => path);
}

function warningAbout(pid: number, argv: readonly string[], zones: Zones, file?: string): string | undefined {
  const name = basename(file ?? argv[0] ?? "");
  if (isShellCode([name]) || isShellCode(argv)) return `${name} is a shell, which can show or keep what it reads.`;
  if (!file) return `${name} cannot be inspected, so its name may be false.`;
  const isAgentWritable = (path: string): boolean => agentCanWrite(path, zones) || path.endsWith(" (deleted)");
  const written = [file, ...librariesOf(pid)].find(isAgentWritable);
  if (written) return `The agent can write ${written}${written === file ? "" : `, which ${name} has loaded`}.`;
  if (tablesFor(name.replace(/[\d.]+$/, "")).interpreter.length === 0) return undefined;
  const script =
    argv[1] !== undefined && !argv[1].startsWith("-") ? resolve(processCwd(pid) ?? "/", argv[1]) : undefined;
  if (!script || agentCanWrite(script, zones)) return `${name} runs code that the agent can write.`;
  const variable = Object.keys(processEnviron(pid) ?? {}).find((other) => LOADS_CODE.test(other));
  return variable && `${name} was started with ${variable}, through which it can run the agent's code.`;
}

const executableOf = (pid: number): string | undefined => tryOrUndefined(() => readlinkSync(`/proc/${pid}/exe`));

/** `pid` and its ancestors, up to but excluding the daemon. */
function ancestryOf(pid: number): number[] {
  const pids: number[] = [];
  let next = pid;
  while (next > 1 && next !== process.pid && !pids.includes(next)) {
    pids.push(next);
    next = processStatus(next)?.parent ?? 0;
  }
  return pids;
}

/**
 * The terminal's processes other than `foreground`. Any of them can open the tty and read a typed line, even one that
 * has left the session: the supervisor adopts those.
 */
function otherProcessesOf(foreground: readonly number[], zones: Zones): number[] {
  const session = foreground.map(processStatus).find(Boolean)?.session;
  if (!session) return [];
  const sessionAncestors = ancestryOf(session).slice(1);
  const supervisorAt = sessionAncestors.findIndex((pid) => processArgv(pid)[1] === "supervise");
  const supervisors = sessionAncestors.slice(0, supervisorAt + 1);
  const all = allProcesses();
  const pidsOf = (which: (status: ProcessStatus) => boolean): number[] => all.filter(which).map(({ pid }) => pid);
  const tree = new Set([...supervisors, ...pidsOf((status) => status.session === session)]);
  // The set grows while it is walked.
  for (const pid of tree) for (const child of pidsOf(({ parent }) => parent === pid)) tree.add(child);
  // A shell that has started the foreground program only waits for it.
  const ancestors = foreground.flatMap(ancestryOf);
  const isTrustedShell = (file: string | undefined): boolean =>
    !!file && isShellCode([basename(file)]) && !(zones && agentCanWrite(file, zones));
  return [...tree]
    .filter((pid) => !supervisors.includes(pid) && !foreground.includes(pid))
    .filter((pid) => !(ancestors.includes(pid) && isTrustedShell(executableOf(pid))));
}

interface Receivers extends Pick<SecretPrompt, "programs" | "warnings"> {
  /** A secret is typed only if each of these was already true when the human was asked. */
  readonly facts: readonly string[];
}

export function receiversAt(prompt: PasswordPrompt, managed: ManagedTerminal): Receivers {
  const { terminal, owner, spec } = managed;
  const zones = spec.profile.confinement?.zones;
  const warnings = prompt.isVerified
    ? []
    : ["Only the prompt's text can be seen, and any program there could have printed it."];
  const programs = prompt.programs.map(({ pid, argv }) => {
    if (pid === undefined)
      return { command: argv[0] === LOGIN_READER ? "ssh itself, for this login" : shellTextOf(argv) };
    const file = executableOf(pid);
    const warning = warningAbout(pid, argv, zones, file);
    if (warning) warnings.push(warning);
    return { command: owner.mask(shellTextOf(argv)), file };
  });
  const foreground = prompt.programs.flatMap(({ pid }) => pid ?? []);
  const others = otherProcessesOf(foreground, zones);
  // The set of other processes may change, as a server starts and ends its children.
  const facts = [
    JSON.stringify([prompt.programs, programs.map(({ file }) => file)]),
    ...warnings,
    ...(others.length > 0 ? ["others"] : []),
  ];
  if (others.length > 0) {
    const more = others.length > OTHERS_NAMED ? `, and ${others.length - OTHERS_NAMED} more` : "";
    const commandOf = (pid: number): string => ellipsize(owner.mask(shellTextOf(processArgv(pid))), MAX_NAME_CHARS);
    const named = others.slice(0, OTHERS_NAMED).map(commandOf).join(", ");
    warnings.push(`Other programs in this terminal can read it too: ${named}${more}.`);
  }
  if (programs.length === 0 && terminal.command)
    programs.push({ command: `${owner.mask(terminal.command)} (the last command)` });
  return { programs, warnings: [...new Set(warnings)], facts };
}
