// The files in which the clients keep keys and logins. An agent may read neither its own client's nor another's.
import { basename, dirname, join } from "node:path";
import { entriesIn, realPathOf } from "../../../sandbox/disk.js";
import type { AgentProfile } from "./profile-schema.js";
import { ProfileSetup, type ProfileSite } from "./profile-site.js";
import { agentProfiles } from "./profile-table.js";
import { Services } from "./services.js";
import { SettingsFiles } from "./settings-files.js";
import { matchesIn, type StateFolder, stateFoldersOf } from "./state-folders.js";
import { UserValues } from "./user-values.js";

/** Such as `auth.json.bak` or `.claude.json.backup.1700000000`. */
function backupsOf(path: string): string[] {
  const [folder, name] = [dirname(path), basename(path)];
  const isBackup = (other: string): boolean => other.startsWith(name) && /^[.~_\d-]/.test(other.slice(name.length));
  return (entriesIn(folder) ?? []).flatMap((one) => (one.isFile() && isBackup(one.name) ? join(folder, one.name) : []));
}

/** Once `Services` has marked the files that hold a key. A backup may hold one that its file no longer does. */
export function secretPathsOf(folders: ReadonlyMap<string, StateFolder>, files: SettingsFiles): string[] {
  const named = [...folders.values()].flatMap(({ real, entry }) =>
    matchesIn(real, entry.hide).map((name) => join(real, name)),
  );
  const found = files.all.flatMap(({ path, hasSecret, copy, isTrusted }) => {
    const spellings = hasSecret || (copy && isTrusted) ? [path, realPathOf(path) ?? path] : [];
    return [...(hasSecret ? [path] : []), ...[...new Set(spellings)].flatMap(backupsOf)];
  });
  return [...named, ...found];
}

export const otherClientsSecretPaths = (site: ProfileSite, own: AgentProfile, root: string): string[] =>
  agentProfiles()
    .filter(({ name }) => name !== own.name)
    .flatMap((profile) => {
      const folders = stateFoldersOf(site, profile, root);
      const files = new SettingsFiles(site, profile, folders);
      const setup = new ProfileSetup();
      new Services(site.owner, profile, files, new UserValues(site.owner, files), setup, []);
      return [...setup.hide, ...secretPathsOf(folders, files)];
    });
