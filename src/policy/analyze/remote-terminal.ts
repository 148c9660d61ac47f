// A terminal on another host or device. Its disk cannot be inspected, so paths are judged by name alone.
import { resolve } from "node:path/posix";
import { PATH_MAX } from "../../shell/limits.js";
import type { Scope } from "../../shell/walk/scope.js";
import { hasGap, NAME } from "../../shell/word.js";
import type { Facts, FileFacts } from "../facts.js";
import { memoize } from "../memoize.js";
import type { PlaceClassifier } from "../paths/place-classifier.js";
import type { PathLists } from "../policy.js";
import type { Remote } from "../request.js";
import { REMOTE_DIRECTORY } from "./path-collector.js";

/** A placeholder for the remote account's home directory. */
export const REMOTE_HOME = "/home/~";
/** The wrapper name that rules see in `via`. */
export const REMOTE_TERMINAL = "remote_terminal";

const USUAL_HOME = /^\/(root|(home|Users)\/[^/]+)(?=\/|$)/;

export const EMPTY_DISK: FileFacts = {
  kind: () => "absent",
  target: () => undefined,
  names: () => [],
  tracked: () => false,
};

/** A preset's scratch and disposable names apply on any machine. Custom entries describe only this one. */
const remoteListsOf = memoize(
  ({ write, disposable }: PathLists): PathLists => ({
    write: write.filter(({ preset }) => preset),
    disposable: disposable.filter(({ preset }) => preset),
    hide: [],
    read_only: [],
  }),
);

function likelyHomes(remote: Remote, cwd: string): string[] {
  const user = remote.kind === "ssh" ? remote.user : undefined;
  if (user === undefined) return USUAL_HOME.exec(cwd)?.slice(0, 1) ?? [];
  return user === "root" ? ["/root"] : [`/home/${user}`, `/Users/${user}`];
}

export const remoteFacts = ({ policy, principal, cwd, own }: Facts, remote: Remote): Facts => ({
  policy: { ...policy, paths: remoteListsOf(policy.paths) },
  workspace: `/${NAME}/project`,
  home: REMOTE_HOME,
  cwd,
  principal,
  own,
  files: EMPTY_DISK,
  remoteHomes: likelyHomes(remote, cwd),
});

export const remoteScope = (scope: Scope, remote: Remote): Scope =>
  remote.kind === "ssh"
    ? { ...scope, host: remote.host.replace(/^\[(.*)\]$|\.$/, "$1"), via: [REMOTE_TERMINAL, "ssh"] }
    : { ...scope, host: remote.device, via: [REMOTE_TERMINAL] };

/** A remote shell can report any directory, so one in which everything could be deleted freely is treated as unknown. */
export function remoteDirectory(reported: string, places: PlaceClassifier): string {
  if (!reported.startsWith("/") || hasGap(reported) || reported.length > PATH_MAX) return REMOTE_DIRECTORY;
  const path = resolve(reported);
  if (!places.isNamedThrowaway(path)) return path;
  return `/${NAME}`.repeat(Math.max(2, path.split("/").length - 1));
}
