import { delimiter, isAbsolute, join, resolve } from "node:path";
import type { Placement } from "../../approval/placement.js";
import { advice, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { expandHome } from "../../common/locations.js";
import { variableMatcher } from "../../policy/environment-filter.js";
import { joinNeeds, type Needs } from "../../policy/needs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { PathEntry } from "../../policy/policy.js";
import type { Request } from "../../policy/request.js";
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

/** What a terminal's programs run under. */
export interface ExecutionProfile {
  readonly isGated: boolean;
  readonly confinement?: Confinement;
  /** Where an approval has given them more than a terminal has. */
  readonly placement?: Placement;
}

/** How an approved action will run. */
export interface Elevation extends ExecutionProfile {
  readonly placement: Placement;
  /** The dropped variables that it gets. */
  readonly env: Readonly<Record<string, string>>;
}

const SYSTEM_DIRECTORIES = ["/usr/bin", "/bin", "/usr/local/bin", "/usr/sbin", "/run/wrappers/bin"];
const SETUID = 0o4000;

/** The system's setuid program of that name. Never one from the PATH, which the agent sets. */
export function setuidProgram(name: string): string | undefined {
  const candidates = SYSTEM_DIRECTORIES.map((folder) =>
    `${folder}/${name}`.replace(`${folder}/${folder}/`, `${folder}/`),
  );
  const isSetuid = (path: string): boolean => ((statsOf(realPathOf(path) ?? path)?.mode ?? 0) & SETUID) !== 0;
  return candidates.find((path) => path === resolve(path) && isSetuid(path));
}

const needsOf = (rules: readonly Match[]): Needs => joinNeeds(rules.flatMap(({ needs }) => needs ?? []));

/** Real paths, for those that exist. A variable is the client's, which the agent cannot set. */
export function existingRealPaths(paths: readonly string[], { env, home, workspace }: Client): string[] {
  return paths.flatMap((path) => {
    const [, name, rest = ""] = /^\$(\w+)(.*)$/s.exec(path) ?? [];
    const spelled = name ? env[name] && env[name] + rest : expandHome(path, home);
    return (spelled && realPathOf(resolve(workspace, spelled))) || [];
  });
}

/** Whether the agent can. Also by way of any link on the path, since that can be pointed elsewhere after this look. */
export function agentCanChange({ workspace }: Client, { confinement }: ExecutionProfile, path: string): boolean {
  const { real, symlinks: links } = resolveSymlinks(path);
  return [real, ...links].some((place) =>
    confinement
      ? confinement.zones.accessAt(place) === "write" || (!!confinement.scratch && isWithin(place, confinement.scratch))
      : isWithin(place, workspace),
  );
}

/** Makes sandboxes, and works out what an approval has to add to one. */
export class Confiner {
  constructor(
    private readonly own: readonly string[],
    readonly scratch: ScratchFolders,
  ) {}

  /** For a new terminal of this client. */
  profileFor(client: Client, needs?: Needs): ExecutionProfile {
    const { principal, policy, workspace, home, keptEnv: env, enforcement: layers } = client;
    if (!layers.sandbox) return { isGated: layers.isGated };
    const site = {
      policy,
      workspace,
      home,
      env,
      ownDirectories: this.own,
      scratch: this.scratch.folderFor({ principal, workspace }),
    };
    return { isGated: true, confinement: compileConfinement(layers.sandbox, site, needs) };
  }

  /** A scratch folder that no terminal is given. */
  isolatedScratch({ principal, workspace }: Client, name: string): string {
    return this.scratch.folderFor({ principal, workspace, server: name });
  }

  /** For a program that must run nothing of an agent's making: it has other scratch, and none of the terminals' caches. */
  isolatedProfile(client: Client, needs: Needs, scratch: string): ExecutionProfile {
    const { policy, workspace, home, keptEnv: env, enforcement: layers } = client;
    if (!layers.sandbox) return { isGated: layers.isGated };
    const isCache = ({ glob, preset }: PathEntry): boolean =>
      preset && glob.startsWith("~/") && !isWithin(workspace, join(home, glob.slice(2)));
    const { write, hide } = policy.paths;
    const paths = {
      ...policy.paths,
      write: write.filter((one) => !isCache(one)),
      hide: [...hide, ...write.filter(isCache)],
    };
    const site = { policy: { ...policy, paths }, workspace, home, env, ownDirectories: this.own, scratch };
    return { isGated: true, confinement: compileConfinement(layers.sandbox, site, needs) };
  }

  /** What `rules` say that the request needs, with the places that only its repository knows. */
  needsFor(client: Client, request: Request, cwd: string, rules: readonly Match[]): Needs {
    const needs = needsOf(rules);
    const changed = needs.remotes ? localRemotesOf(request, factsFor(client, this.own, cwd, {})) : [];
    return joinNeeds([needs, { changed }]);
  }

  /** The part of `needs` that a terminal with this `setting` does not have. */
  missingNeeds(client: Client, { confinement }: ExecutionProfile, needs: Needs): Needs {
    const zones = confinement?.zones;
    const isWritable = (path: string): boolean => !zones || ["write", "scratch"].includes(zones.accessAt(path));
    const read = existingRealPaths(needs.read, client).filter(
      (path) => zones && (!zones.isVisible(path) || zones.hasHiddenInside(path)),
    );
    const write = existingRealPaths(needs.write, client).filter((path) => !isWritable(path));
    const isOnlyOnHost = (path: string): boolean => !!zones && !statsOf(zones.hostPath(path)) && !!statsOf(path);
    const changed = needs.changed.filter((path) => !isWritable(path) || isOnlyOnHost(path));
    const sockets = [...existingRealPaths(needs.read, client), ...write].filter((path) => statsOf(path)?.isSocket());
    // Landlock's sandbox has no Unix sockets at all.
    const isOutside = changed.includes("/") || (confinement?.sandbox.kind === "landlock" && sockets.length > 0);
    return {
      read,
      write,
      changed,
      remotes: false,
      env: client.droppedNames.filter(variableMatcher(needs.env)),
      network: needs.network && confinement?.hasNetwork === false,
      unconfined: confinement !== undefined && (needs.unconfined || needs.setuid || isOutside),
      setuid: needs.setuid,
    };
  }

  /** For what cannot be moved: typed text, and a program in the middle of a script. */
  inPlacePlacement(client: Client, setting: ExecutionProfile, rules: readonly Match[]): Placement {
    if (setting.placement) return setting.placement;
    const lacking = this.missingNeeds(client, setting, needsOf(rules));
    const extras = lacking.unconfined ? ["rights outside it"] : extrasOf(lacking);
    return {
      kind: "in_place",
      enforcement: stagesOf(setting),
      extras,
      prepared: [],
    };
  }

  /** Undefined when the terminal's own rights will do, or no others can be given. */
  elevate(client: Client, setting: ExecutionProfile, needs: Needs): Elevation | undefined {
    const lacking = this.missingNeeds(client, setting, needs);
    const extras = extrasOf(lacking.unconfined ? { ...joinNeeds([]), env: lacking.env } : lacking);
    if (!setting.isGated || (!lacking.unconfined && extras.length === 0)) return undefined;
    const { confinement } = lacking.unconfined ? { confinement: undefined } : this.profileFor(client, lacking);
    const gaps = confinement?.gaps.filter((gap) => !setting.confinement?.gaps.includes(gap)) ?? [];
    const placement: Placement = {
      kind: lacking.unconfined ? "unconfined" : "widened",
      enforcement: stagesOf({ isGated: true, confinement }),
      extras: [...extras, ...gaps],
      prepared: [],
    };
    const env = Object.fromEntries(lacking.env.map((name) => [name, client.env[name] ?? ""]));
    return { isGated: true, confinement, placement, env };
  }

  /** What the agent may have set up, under `setting`, for a command that is to get more rights. */
  agentSetup(
    client: Client,
    setting: ExecutionProfile,
    request: Request,
    cwd: string,
    variables: ExportedVariables,
  ): string[] {
    const zones = setting.confinement?.zones;
    return describeAgentSetup(request, factsFor(client, this.own, cwd, { zones }), variables, zones);
  }

  /** Where to look for a program that runs outside the gate: the client's PATH, without what its agent can write. */
  trustedDirectories(client: Client, setting: ExecutionProfile = this.profileFor(client)): string[] {
    const folders = client.env.PATH?.split(delimiter).filter(isAbsolute) ?? SYSTEM_DIRECTORIES;
    return folders.filter((folder) => this.#isTrusted(client, setting, folder));
  }

  /** The program of that name in those folders, unless it is a link that leads out of them to where the agent writes. */
  trustedProgram(client: Client, name: string, setting: ExecutionProfile): string | undefined {
    return this.trustedDirectories(client, setting)
      .map((folder) => join(folder, name))
      .find((file) => isUsable(file, "isFile") && this.#isTrusted(client, setting, file));
  }

  /** Nothing in the workspace is, though the sandbox may keep a part of it read-only. */
  #isTrusted(client: Client, setting: ExecutionProfile, path: string): boolean {
    return ![setting, { isGated: false }].some((one) => agentCanChange(client, one, path));
  }

  /** New terminals share the scratch of one that has outlived an earlier daemon. */
  adopt({ principal, workspace }: Client, { confinement }: ExecutionProfile): void {
    if (confinement?.scratch) this.scratch.adopt({ principal, workspace }, confinement.scratch);
  }

  /** `lasting` are the settings of terminals that go on. */
  close(lasting: readonly ExecutionProfile[]): void {
    this.scratch.close(lasting.map(({ confinement }) => confinement?.scratch));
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
    why: advice`sudo and its kin work only as a ${NAME.wholeCommand}, with no pipe, redirect, glob or variable.`,
    next: "Put the rest inside it, as in: sudo sh -c 'first && second'.",
  });
