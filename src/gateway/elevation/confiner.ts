import { delimiter, isAbsolute, join, resolve } from "node:path";
import type { Placement } from "../../approval/placement.js";
import { advice, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { expandHome } from "../../common/locations.js";
import type { BrokerSite } from "../../credentials/broker.js";
import { isBrokeredVariable } from "../../credentials/tokens/token-variables.js";
import { neededVariables } from "../../policy/environment-filter.js";
import type { AgentFacts } from "../../policy/facts.js";
import { joinNeeds, type Needs } from "../../policy/needs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { PathEntry, Policy } from "../../policy/policy.js";
import type { PolicyRequest } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import { compileConfinement } from "../../sandbox/compile/compile-confinement.js";
import type { Confinement } from "../../sandbox/confinement.js";
import { realPathOf, resolveSymlinks, statsOf } from "../../sandbox/disk.js";
import type { ScratchFolders } from "../../sandbox/scratch-folders.js";
import { isUsable } from "../../terminal/backends/find-program.js";
import type { Client } from "../client.js";
import { stagesOf } from "../enforcement.js";
import { factsFor } from "../pipeline/facts.js";
import { describeAgentSetup, type ExportedVariables } from "./agent-setup.js";
import { localRemotesOf } from "./local-remotes.js";

/** The enforcement under which the programs of a terminal or upstream server run. */
export interface ExecutionProfile {
  readonly isGated: boolean;
  readonly confinement?: Confinement;
  /** Set if an approval has given them more rights than a terminal has. */
  readonly placement?: Placement;
  /** Set for an upstream server. */
  readonly given?: BrokerSite["given"];
  /** Set for a wrapped agent. */
  readonly agent?: { readonly facts: AgentFacts; readonly tokens: BrokerSite["agentTokens"] };
}

/** The profile of an approved command that needs more than its terminal has. */
export interface Elevation extends ExecutionProfile {
  readonly placement: Placement;
  /** The variables that it gets although the policy drops them. */
  readonly env: Readonly<Record<string, string>>;
}

const SYSTEM_DIRECTORIES = ["/usr/bin", "/bin", "/usr/local/bin", "/usr/sbin", "/run/wrappers/bin"];
const SETUID = 0o4000;

/** The system's setuid program of that name. Never one from the PATH, which the agent sets. */
export function setuidProgram(name: string): string | undefined {
  const candidates = SYSTEM_DIRECTORIES.map((bin) => (name.startsWith(`${bin}/`) ? name : `${bin}/${name}`));
  const isSetuid = (path: string): boolean => ((statsOf(realPathOf(path) ?? path)?.mode ?? 0) & SETUID) !== 0;
  return candidates.find((path) => path === resolve(path) && isSetuid(path));
}

const needsOf = (rules: readonly Match[]): Needs => joinNeeds(rules.flatMap(({ needs }) => needs ?? []));

/** Drops paths that do not exist. A `$VARIABLE` comes from the client, so the agent cannot set it. */
export function existingRealPaths(paths: readonly string[], { env, home, workspace }: Client): string[] {
  return paths.flatMap((path) => {
    const [, name, rest = ""] = /^\$(\w+)(.*)$/s.exec(path) ?? [];
    const spelled = name ? env[name] && env[name] + rest : expandHome(path, home);
    return (spelled && realPathOf(resolve(workspace, spelled))) || [];
  });
}

/** Also true if the agent can change a symlink on the path, since it could redirect that after this check. */
export function agentCanChange(
  { workspace }: Pick<Client, "workspace">,
  { confinement }: ExecutionProfile,
  path: string,
): boolean {
  const { real, symlinks } = resolveSymlinks(path);
  return [real, ...symlinks].some((step) => {
    if (!confinement) return isWithin(step, workspace);
    const { zones, sandbox, scratch } = confinement;
    // Landlock cannot protect a path in a writable folder, whatever its zone says.
    const isWritable = sandbox.kind === "landlock" ? zones.isInWritableZone(step) : zones.accessAt(step) === "write";
    return isWritable || (!!scratch && isWithin(step, scratch));
  });
}

/** Builds execution profiles, and works out what an approval has to add to one. */
export class Confiner {
  constructor(
    private readonly own: readonly string[],
    readonly scratch: ScratchFolders,
  ) {}

  /** For a new terminal of this client. */
  profileFor(client: Client, needs?: Needs): ExecutionProfile {
    return this.#compile(client, client.policy, needs);
  }

  /** The same, with these paths hidden too, also if they appear later. `source` is the file that asks for that. */
  profileHiding(client: Client, needs: Needs, paths: readonly string[], source: string): ExecutionProfile {
    const { policy } = client;
    const entries = paths.map((path) => ({ glob: path.replace(/[\\*?[\]{}()!+@|]/g, "\\$&"), source, preset: false }));
    return this.#compile(
      client,
      { ...policy, paths: { ...policy.paths, hide: [...policy.paths.hide, ...entries] } },
      needs,
    );
  }

  /** A scratch directory that no terminal is given. */
  isolatedScratch({ principal, workspace }: Client, name: string): string {
    return this.scratch.folderFor({ principal, workspace, server: name });
  }

  /** For a program that must run nothing that an agent wrote: it has other scratch, and none of the terminals' caches. */
  isolatedProfile(client: Client, needs: Needs, scratch: string): ExecutionProfile {
    const { policy, workspace, home } = client;
    const isCache = ({ glob, preset }: PathEntry): boolean =>
      preset && glob.startsWith("~/") && !isWithin(workspace, join(home, glob.slice(2)));
    const write = policy.paths.write.filter((entry) => !isCache(entry));
    const hide = [...policy.paths.hide, ...policy.paths.write.filter(isCache)];
    return this.#compile(client, { ...policy, paths: { ...policy.paths, write, hide } }, needs, scratch);
  }

  #compile(client: Client, policy: Policy, needs: Needs | undefined, ownScratch?: string): ExecutionProfile {
    const { principal, workspace, home, keptEnv: env, enforcement } = client;
    if (!enforcement.sandbox) return { isGated: enforcement.isGated };
    const scratch = ownScratch ?? this.scratch.folderFor({ principal, workspace });
    const site = { policy, workspace, home, env, ownDirectories: this.own, scratch };
    return { isGated: true, confinement: compileConfinement(enforcement.sandbox, site, needs) };
  }

  /** What `rules` say that the request needs, plus the local remotes that its repository names. */
  needsFor(client: Client, request: PolicyRequest, cwd: string, rules: readonly Match[]): Needs {
    const needs = needsOf(rules);
    const changed = needs.remotes ? localRemotesOf(request, factsFor(client, this.own, cwd)) : [];
    return joinNeeds([needs, { changed }]);
  }

  /** The part of `needs` that a terminal with this `profile` does not have. */
  missingNeeds(client: Client, { confinement }: ExecutionProfile, needs: Needs): Needs {
    const zones = confinement?.zones;
    const isWritable = (path: string): boolean => !zones || ["write", "scratch"].includes(zones.accessAt(path));
    const toRead = existingRealPaths(needs.read, client);
    const read = toRead.filter((path) => zones && (!zones.isVisible(path) || zones.hasHiddenInside(path)));
    const write = existingRealPaths(needs.write, client).filter((path) => !isWritable(path));
    const isOnlyOnHost = (path: string): boolean => !!zones && !statsOf(zones.hostPath(path)) && !!statsOf(path);
    const changed = needs.changed.filter((path) => !isWritable(path) || isOnlyOnHost(path));
    const sockets = [...toRead, ...write].filter((path) => statsOf(path)?.isSocket());
    // Landlock's sandbox has no Unix sockets at all.
    const isOutside = changed.includes("/") || (confinement?.sandbox.kind === "landlock" && sockets.length > 0);
    const unconfined = confinement !== undefined && (needs.unconfined || needs.setuid || isOutside);
    const usesBroker = confinement !== undefined && !unconfined && needs.token.length > 0;
    const dropped = client.droppedNames.filter((name) => !(usesBroker && isBrokeredVariable(name)));
    return {
      read,
      write,
      changed,
      remotes: false,
      token: [],
      env: neededVariables(dropped, needs.env, client.policy),
      network: needs.network && !!confinement && (!confinement.hasNetwork || !!confinement.isNetworkGated),
      unconfined,
      setuid: needs.setuid,
    };
  }

  /** For what cannot be moved: typed text, and a program in the middle of a script. */
  inPlacePlacement(client: Client, profile: ExecutionProfile, rules: readonly Match[]): Placement {
    if (profile.placement) return profile.placement;
    const missing = this.missingNeeds(client, profile, needsOf(rules));
    const extras = missing.unconfined ? ["rights outside it"] : extrasOf(missing);
    return { kind: "in_place", enforcement: stagesOf(profile), extras, prepared: [] };
  }

  /** Undefined when the terminal's own rights will do, or no others can be given. */
  elevate(client: Client, profile: ExecutionProfile, needs: Needs): Elevation | undefined {
    const missing = this.missingNeeds(client, profile, needs);
    const extras = extrasOf(missing.unconfined ? { ...joinNeeds([]), env: missing.env } : missing);
    if (!profile.isGated || (!missing.unconfined && extras.length === 0)) return undefined;
    const confinement = missing.unconfined ? undefined : this.profileFor(client, missing).confinement;
    const gaps = confinement?.gaps.filter((gap) => !profile.confinement?.gaps.includes(gap)) ?? [];
    const placement: Placement = {
      kind: missing.unconfined ? "unconfined" : "widened",
      enforcement: stagesOf({ isGated: true, confinement }),
      extras: [...extras, ...gaps],
      prepared: [],
    };
    const env = Object.fromEntries(missing.env.map((name) => [name, client.env[name] ?? ""]));
    return { isGated: true, confinement, placement, env };
  }

  /** What the agent may have set up, under `profile`, for an elevated command. */
  agentSetup(
    client: Client,
    profile: ExecutionProfile,
    request: PolicyRequest,
    cwd: string,
    env: ExportedVariables,
  ): string[] {
    const zones = profile.confinement?.zones;
    return describeAgentSetup(request, factsFor(client, this.own, cwd, { zones }), env, zones);
  }

  /** Where to search for a program that runs outside the gate: the client's PATH, without what its agent can write. */
  trustedDirectories(client: Client, profile: ExecutionProfile = this.profileFor(client)): string[] {
    const directories = client.env.PATH?.split(delimiter).filter(isAbsolute) ?? SYSTEM_DIRECTORIES;
    return directories.filter((directory) => this.#isTrusted(client, profile, directory));
  }

  /** The program of that name in those directories, unless it is a symlink to somewhere that the agent can write. */
  trustedProgram(client: Client, name: string, profile: ExecutionProfile): string | undefined {
    return this.trustedDirectories(client, profile)
      .map((directory) => join(directory, name))
      .find((file) => isUsable(file, "isFile") && this.#isTrusted(client, profile, file));
  }

  /** Nothing in the workspace is trusted, though the sandbox may keep a part of it read-only. */
  #isTrusted(client: Client, profile: ExecutionProfile, path: string): boolean {
    return ![profile, { isGated: false }].some((one) => agentCanChange(client, one, path));
  }

  /** New terminals share the scratch of one that has outlived an earlier daemon. */
  adopt({ principal, workspace }: Client, { confinement }: ExecutionProfile): void {
    if (confinement?.scratch) this.scratch.adopt({ principal, workspace }, confinement.scratch);
  }

  /** `persistent` are the profiles of the terminals that outlive the daemon. */
  close(persistent: readonly ExecutionProfile[]): void {
    this.scratch.close(persistent.map(({ confinement }) => confinement?.scratch));
  }
}

function extrasOf({ read, write, changed, env, network }: Needs): string[] {
  const writable = [...write, ...changed];
  return [
    read.length > 0 && `use of ${read.join(", ")}`,
    writable.length > 0 && `write access to ${writable.join(", ")}`,
    env.length > 0 && `the variables ${env.join(", ")}`,
    network && "the network",
  ].filter((extra) => extra !== false);
}

export const sudoMustStandAlone = (): GateError =>
  new GateError("invalid", {
    what: "Nothing ran, and nobody was asked.",
    why: advice`sudo, doas and su work only as a ${NAME.wholeCommand}, with no pipe, redirect, glob or variable.`,
    next: "Put the rest inside it, as in: sudo sh -c 'first && second'.",
  });
