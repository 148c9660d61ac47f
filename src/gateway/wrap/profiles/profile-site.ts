import type { CredentialOwner } from "../../../credentials/broker.js";
import { realPathOf } from "../../../sandbox/disk.js";
import type { PathZones } from "../../../sandbox/zones.js";

/** Where a profile is applied. */
export interface ProfileSite {
  readonly owner: CredentialOwner;
  readonly cwd: string;
  /** Those of a terminal of the same user and workspace. */
  readonly zones: PathZones;
}

/** What a profile adds to the sandbox, as it is gathered. */
export class ProfileSetup {
  readonly env: Record<string, string> = {};
  readonly read: string[] = [];
  readonly write: string[] = [];
  readonly hide: string[] = [];
  /** Symlinks of the user's in a hidden folder, which settings may name, and their targets. */
  readonly aliases = new Map<string, string>();
  /** For the human. */
  readonly notices: string[] = [];
}

/** The real path of something of the user's, unless an agent could have pointed it at what agents may not read. */
export function showablePath({ owner, zones }: ProfileSite, path: string): string | undefined {
  const real = realPathOf(path);
  return real && (real === path || zones.isVisible(real) || !owner.agentCanChange(path)) ? real : undefined;
}
