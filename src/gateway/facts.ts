import type { Layer } from "../approval/placement.js";
import type { Locations } from "../common/locations.js";
import type { Facts } from "../policy/facts.js";
import { filesThrough, localFiles } from "../policy/local-files.js";
import type { Zones } from "../sandbox/zones.js";

/** `zones` are those of the sandbox in which the request's paths will be looked up. */
export type Context = Pick<Facts, "approved" | "backing" | "exec"> & { readonly zones?: Zones };

export const ownFoldersOf = ({ config, state, run, isService }: Locations): string[] => [
  ...new Set([config, state, ...(isService ? [run] : [])]),
];

export const backingOf = (layers: readonly Layer[]): Facts["backing"] =>
  layers.includes("sandbox") ? "sandbox" : layers.includes("exec") ? "gate" : undefined;

export function factsFor(
  { policy, workspace, home, principal }: Pick<Facts, "policy" | "workspace" | "home" | "principal">,
  own: readonly string[],
  cwd: string,
  { zones, ...context }: Context = {},
): Facts {
  const files = zones ? filesThrough((path) => zones.onHost(path), localFiles()) : localFiles();
  return { policy, workspace, home, cwd, principal, own, files, ...context };
}
