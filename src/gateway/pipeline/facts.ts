import type { EnforcementStage } from "../../approval/placement.js";
import type { Locations } from "../../common/locations.js";
import type { Facts } from "../../policy/facts.js";
import { localFiles, sandboxedFiles } from "../../policy/host/local-files.js";
import type { PathZones } from "../../sandbox/zones.js";

/** `zones` are those of the sandbox in which the request's paths are resolved. */
export type JudgeContext = Pick<Facts, "agent" | "approved" | "backing" | "exec" | "packageSources"> & {
  readonly zones?: PathZones;
};

export const ownDirectoriesOf = ({ config, state, run, isService }: Locations): string[] => [
  ...new Set([config, state, ...(isService ? [run] : [])]),
];

export const backingOf = (stages: readonly EnforcementStage[]): Facts["backing"] =>
  stages.includes("sandbox") ? "sandbox" : stages.includes("exec") ? "gate" : undefined;

export function factsFor(
  { policy, workspace, home, principal }: Pick<Facts, "policy" | "workspace" | "home" | "principal">,
  own: readonly string[],
  cwd: string,
  { zones, ...context }: JudgeContext = {},
): Facts {
  const files = zones ? sandboxedFiles((path) => zones.hostPath(path), localFiles()) : localFiles();
  return { policy, workspace, home, cwd, principal, own, files, ...context };
}
