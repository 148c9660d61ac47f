import { messageOf } from "../common/errors.js";
import { runAsRoot } from "../common/impersonation.js";
import type { Environment } from "../common/locations.js";
import { FileStamps } from "../policy/load/file-stamps.js";
import { loadSources, type PolicyInputs } from "../policy/load/load-policy.js";
import { NO_FILES, readSources } from "../policy/load/sources.js";
import type { Settings } from "../policy/policy.js";

/** Its user layer is in a folder that cannot exist. */
export const SYSTEM_ONLY: Environment = { PTYGATE_HOME: "/dev/null/none" };

const withoutRetentionLimits = (settings: Settings): Settings => ({
  ...settings,
  audit: { ...settings.audit, retain_days: undefined, retain_bytes: undefined },
  scratch: { retain_days: Number.POSITIVE_INFINITY, retain_bytes: Number.POSITIVE_INFINITY },
});

/**
 * The settings that hold for the whole daemon, as the system and user layers stand now. The function that it returns
 * never throws, and gives the same object until a file changes. While a file is broken the last good settings hold,
 * except that nothing is deleted: the broken file may be the one that says to keep more.
 */
export function daemonSettings(
  env: Environment,
  onFault: (message: string) => void,
  systemFolder?: string,
): () => Settings {
  const inputs: PolicyInputs = { env, workspace: "/", systemFolder };
  let stamps = new FileStamps();
  let settings: Settings | undefined;
  let fault: string | undefined;

  /** A desktop is the caller's, and its programs are theirs to choose, so a service shows nothing on one. */
  const forHost = (found: Settings): Settings =>
    env === SYSTEM_ONLY ? { ...found, approval: { ...found.approval, desktop: false } } : found;

  function load(from: PolicyInputs): Settings {
    const sources = { ...readSources(from, stamps, { skipProject: true }), trust: NO_FILES.trust };
    return forHost(loadSources(from, sources).policy.settings);
  }

  /** A user's broken file must not switch off what the system asks for. */
  function withoutUser(): Settings {
    const bare = { ...inputs, env: SYSTEM_ONLY };
    try {
      return load(bare);
    } catch {
      return forHost(loadSources(bare, NO_FILES).policy.settings);
    }
  }

  function current(): Settings {
    if (settings && !stamps.mayHaveChanged()) return settings;
    stamps = new FileStamps();
    try {
      settings = load(inputs);
      fault = undefined;
    } catch (error) {
      settings = withoutRetentionLimits(settings ?? withoutUser());
      if (messageOf(error) !== fault) onFault(messageOf(error));
      fault = messageOf(error);
    }
    return settings;
  }

  return () => runAsRoot(current);
}
