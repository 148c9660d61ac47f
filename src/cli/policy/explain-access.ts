import { resolve } from "node:path";
import { GateError, messageOf } from "../../common/errors.js";
import { printJson, printLines } from "../../common/output.js";
import { configuredSources } from "../../network/sources/configured-sources.js";
import { InstalledPrograms } from "../../network/sources/installed-programs.js";
import { UserFiles } from "../../network/sources/user-files.js";
import type { Facts, PackageSource } from "../../policy/facts.js";
import { judge } from "../../policy/judge.js";
import { loadPolicy } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { type HostPattern, parseHostPattern } from "../../policy/network/host-pattern.js";
import { isNetworkOpen, listedCredential } from "../../policy/network/network-policy.js";
import { PathGlob } from "../../policy/paths/path-glob.js";
import type { Policy } from "../../policy/policy.js";
import { type AccessRequest, type CredentialUse, type Destination, destinationText } from "../../policy/request.js";
import { resolveSymlinks } from "../../sandbox/disk.js";
import { invalidFlag } from "../options.js";
import { workspaceFacts } from "./effective-inputs.js";
import { type ExplainOptions, verdictLines } from "./run-explain.js";

export interface AccessOptions extends ExplainOptions {
  readonly connect?: string;
  readonly credential?: string;
  readonly program?: string;
}

/** Stands for a program that no rule names. */
const ANY_PROGRAM = "program";

const BUILT_IN_SOURCE_NOTE =
  "The gate also allows an installed package manager's built-in source, which is not looked up here.";

const misuse = (why: string, next: string): GateError =>
  new GateError("invalid", { what: "Nothing was explained.", why, next });

function destinationFrom(text: string): Destination {
  const expected = "one host and its port, such as example.com:443";
  let pattern: HostPattern;
  try {
    pattern = parseHostPattern(text);
  } catch (error) {
    throw misuse(`--connect takes ${expected}.`, messageOf(error));
  }
  const { host, port } = pattern;
  if (port === undefined || host.includes("*")) throw invalidFlag("--connect", text, expected);
  return { host, port };
}

function useOf(name: string, destination: Destination | undefined, policy: Policy): CredentialUse {
  if (name === "sign") {
    if (destination) throw misuse("A signature has no host.", "Leave out --connect.");
    return { type: "sign", format: "ssh", key: "" };
  }
  if (!destination) throw misuse("A login or a token is used at a host.", "Add --connect HOST:PORT.");
  if (name === "ssh") return { type: "ssh", ...destination };
  return {
    type: "token",
    name,
    ...destination,
    ...(listedCredential(policy, name, destination) && { basis: "policy" }),
  };
}

function requestOf(options: AccessOptions, args: readonly string[], policy: Policy): AccessRequest {
  const { connect, credential, program = ANY_PROGRAM } = options;
  if ((options.host ?? options.device) !== undefined)
    throw misuse("A remote terminal's programs have no network gate.", "Leave out --host and --device.");
  if (args.length > 0 && options.program === undefined)
    throw misuse("The words after -- are the arguments of a program.", "Name it with --program.");
  const file = program.includes("/") ? resolve(program) : `/usr/bin/${program}`;
  const asker = { tool: "terminal_run", file, argv: [program, ...args] };
  const destination = connect === undefined ? undefined : destinationFrom(connect);
  if (credential !== undefined) return { kind: "credential", ...asker, use: useOf(credential, destination, policy) };
  if (!destination) throw misuse("--program says who connects.", "Add --connect HOST:PORT.");
  return { kind: "connect", ...asker, ...destination };
}

/** Only what the user's settings name. A manager's built-in source is learnt by running it, and nothing is run here. */
function packageSourcesIn({ env }: PolicyInputs, { policy, home, workspace }: Facts): PackageSource[] {
  const writable = [".", ...policy.paths.write.filter(({ preset }) => !preset).map(({ glob }) => glob)].map(
    (glob) => new PathGlob(glob, { home, workspace }, true),
  );
  function agentCanChange(path: string): boolean {
    const { real, symlinks } = resolveSymlinks(path);
    return [real, ...symlinks].some((step) => writable.some((glob) => glob.test(step)));
  }
  const files = new UserFiles({ home, env, runFolder: "", trustedProgram: () => undefined, agentCanChange });
  return configuredSources(files, new InstalledPrograms(files));
}

/** Judges a connection or the use of a credential. No name is resolved. */
export async function explainAccess(
  inputs: PolicyInputs,
  args: readonly string[],
  options: AccessOptions,
): Promise<void> {
  const policy = loadPolicy(inputs);
  const { level, warnings } = policy;
  const request = requestOf(options, args, policy);
  const known = workspaceFacts(inputs, policy, options.name);
  const facts = { ...known, packageSources: packageSourcesIn(inputs, known) };
  const isGated = request.kind === "connect" ? !isNetworkOpen(policy) : level === "medium" || level === "high";
  const { decision, rules } = isGated ? judge(request, facts) : ({ decision: "allow", rules: [] } as const);
  const { credential } = options;
  const destination = options.connect && destinationText(destinationFrom(options.connect));
  if (options.json) return printJson({ destination, credential, level, gated: isGated, decision, rules, warnings });
  printLines([
    ...warnings.map((warning) => `warning: ${warning}`),
    credential ? `Credential ${credential}${destination ? ` at ${destination}` : ""}` : `Connection to ${destination}`,
    !isGated && `  is not judged, since ${credential ? "this level has no sandbox" : "the network is open"}`,
    ...verdictLines({ decision, rules }, "", policy),
    decision === "ask" && rules[0]?.id === "judge.unlisted-name" && BUILT_IN_SOURCE_NOTE,
  ]);
}
