import { isWithin, PathGlob } from "../../policy/paths/path-glob.js";
import { repositoryDirectories } from "../../sandbox/compile/writable-paths.js";
import type { TrackerSettings } from "../../undo/protocol.js";
import type { Client } from "../client.js";
import { realFolderOf } from "./workspace-path.js";

/** Whoever needs a workspace's tracker. */
export type TrackerUser = Pick<
  Client,
  "workspace" | "home" | "account" | "policy" | "mask" | "secretValues" | "isDisconnected"
>;

/** Clients with different policies share a workspace's tracker, which then keeps whatever any of them would. */
export function trackerSettingsOf(
  users: readonly [TrackerUser, ...TrackerUser[]],
  own: readonly string[],
): TrackerSettings {
  const [{ workspace, home: givenHome }] = users;
  // The tracker knows only real paths, and home is often behind a symlink.
  const home = realFolderOf(givenHome);
  const shared = (globsOf: (user: TrackerUser) => string[]): string[] =>
    users.map(globsOf).reduce((kept, globs) => kept.filter((glob) => globs.includes(glob)));
  const largest = (key: "max_file_bytes" | "retain_days" | "retain_bytes"): number =>
    Math.max(...users.map(({ policy }) => policy.settings.undo[key]));
  const isInside = (glob: string): boolean =>
    new PathGlob(glob, { home, workspace }, false).roots.some(
      (root) => root !== workspace && isWithin(root, workspace),
    );
  return {
    workspace,
    home,
    disposable: shared(({ policy }) => policy.paths.disposable.map(({ glob }) => glob)),
    caches: isWithin(home, workspace)
      ? shared(({ policy }) => policy.paths.write.flatMap(({ glob, preset }) => (preset && isInside(glob) ? glob : [])))
      : [],
    own: own.map(realFolderOf).filter((directory) => isWithin(directory, workspace)),
    repository: repositoryDirectories(workspace, home).filter((path) => path !== workspace),
    guardsAutorun: users.some(({ policy }) => policy.level !== "off"),
    maxFileBytes: largest("max_file_bytes"),
    retainDays: largest("retain_days"),
    retainBytes: largest("retain_bytes"),
  };
}
