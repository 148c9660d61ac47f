import { messageOf } from "../common/errors.js";
import { runAsRoot } from "../common/impersonation.js";
import type { Environment } from "../common/locations.js";
import { FileStamps } from "../policy/load/file-stamps.js";
import { loadSources } from "../policy/load/load-policy.js";
import type { PolicyInputs } from "../policy/load/sources.js";
import { NO_FILES, readSources } from "../policy/load/sources.js";
import type { Settings } from "../policy/policy.js";

/** An environment that has no user layer: its directory cannot exist. */
export const SYSTEM_ONLY: Environment = { PTYGATE_HOME: "/dev/null/none" };

const withoutRetentionLimits = (settings: Settings): Settings => ({
  ...settings,
  audit: { ...settings.audit, retain_days: undefined, retain_bytes: undefined },
  scratch: { retain_days: Number.POSITIVE_INFINITY, retain_bytes: Number.POSITIVE_INFINITY },
});

/**
 * The daemon-wide settings, from the current system and user layers. The returned function never throws, and returns
 * the same object until a file changes. While a file is invalid the last valid settings apply, except that nothing is
 * deleted: the invalid file may be the one that asks for longer retention.
 */
export function daemonSettings(
  env: Environment,
  onError: (message: string) => void,
  systemFolder?: string,
): () => Settings {
  const inputs: PolicyInputs = { env, workspace: "/", systemFolder };
  let stamps = new FileStamps();
  let settings: Settings | undefined;
  let lastError: string | undefined;

  /** A service shows nothing on a desktop, since the desktop and its programs are under the caller's control. */
  const forHost = (found: Settings): Settings =>
    env === SYSTEM_ONLY ? { ...found, approval: { ...found.approval, desktop: false } } : found;

  function load(from: PolicyInputs): Settings {
    const sources = { ...readSources(from, stamps, { skipProject: true }), trust: NO_FILES.trust };
    return forHost(loadSources(from, sources).policy.settings);
  }

  /** An invalid user file must not turn off what the system layer requires. */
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
      lastError = undefined;
    } catch (error) {
      settings = withoutRetentionLimits(settings ?? withoutUser());
      if (messageOf(error) !== lastError) onError(messageOf(error));
      lastError = messageOf(error);
    }
    return settings;
  }

  return () => runAsRoot(current);
}
