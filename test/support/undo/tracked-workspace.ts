import { execFileSync } from "node:child_process";
import { readFileSync, readlinkSync } from "node:fs";
import { vi } from "vitest";
import { tryOrUndefined } from "../../../src/common/errors.js";
import { newOrigin } from "../../../src/gateway/undo/active-command.js";
import { childrenOf } from "../../../src/gateway/undo/process-activity.js";
import { WorkspaceChanges } from "../../../src/gateway/undo/workspace-changes.js";
import { Inotify } from "../../../src/undo/inotify.js";
import { TRACKER_DESCRIPTORS } from "../../../src/undo/protocol.js";
import { StoreDirectory } from "../../../src/undo/store-directory.js";
import { onCleanup } from "../cleanup.js";
import { killWhole } from "../processes.js";
import { scratchFolder, writeFiles } from "../scratch.js";
import { linesOf, snapshotOf } from "./tree-snapshot.js";

const SETTINGS = {
  home: "/nonexistent",
  disposable: ["**/node_modules", "**/build", "**/*.o"],
  caches: [],
  own: [],
  maxFileBytes: 1_000_000,
  retainDays: 14,
  retainBytes: 1e9,
};

const SHELL_ENV = {
  PATH: process.env.PATH,
  GIT_AUTHOR_NAME: "Test",
  GIT_COMMITTER_NAME: "Test",
  EMAIL: "test@example.invalid",
};

/** The tracker among the children of `parent`, for a store under `state`. */
export const trackerOf = (parent, state = "") =>
  childrenOf(parent).find((pid) =>
    tryOrUndefined(
      () =>
        readFileSync(`/proc/${pid}/cmdline`, "latin1").includes("tracker") &&
        readlinkSync(`/proc/${pid}/fd/${TRACKER_DESCRIPTORS.store}`).startsWith(state),
    ),
  );

/** Until the test ends, trackers start as on a machine with that limit on watches, or with no inotify at all. */
export function limitWatches(count) {
  const spy =
    count > 0
      ? vi.spyOn(Inotify, "maxWatches").mockReturnValue(count)
      : vi.spyOn(Inotify, "open").mockReturnValue(undefined);
  onCleanup(() => spy.mockRestore());
}

/** A throwaway workspace with a real tracker, which starts with the first command. The test plays the daemon. */
export function trackedWorkspace({ files = {}, workspace = scratchFolder(), state = scratchFolder(), ...given } = {}) {
  writeFiles(workspace, files);
  const directory = new StoreDirectory(state, workspace, undefined);
  const audited = [];
  const audit = { tryAppend: (event) => audited.push(event) };
  const open = (more) =>
    new WorkspaceChanges(directory, { ...SETTINGS, workspace, ...given, ...more }, audit, () => {});
  let changes = open();
  onCleanup(() => changes.close());

  const sh = (script) =>
    execFileSync("sh", ["-ec", script], { cwd: workspace, env: SHELL_ENV, encoding: "utf8", stdio: "pipe" });
  const request = (op, args = null) => changes.request(op, args);

  /** Runs a script or a function as an agent's command, and gives the fields of its result. */
  async function run(work) {
    await changes.catchUp();
    const command = changes.begin(newOrigin({ kind: "command", command: String(work), principal: "agent" }));
    await (typeof work === "string" ? sh(work) : work(command));
    changes.end(command);
    await command.saving;
    const { id, startedAt } = command.origin;
    const [listed] = await request("list", { id }).catch(() => [{ files: [] }]);
    return { id, startedAt, files: linesOf(listed), ...command.takeFields((text) => text, true) };
  }

  /** Plans an undo and carries it out. `meanwhile` is called as soon as the plan is made. */
  async function undo(selection = {}, meanwhile = undefined) {
    const { digest, steps, skipped } = await request("plan", selection);
    const origin = newOrigin({ kind: "undo", command: "undo" });
    const [{ failed }] = await Promise.all([changes.undo({ selection, digest, origin }), meanwhile?.(origin)]);
    return { id: origin.id, steps, failed, skipped: skipped.map(({ path, reason }) => `${path} (${reason})`) };
  }

  return {
    workspace,
    directory,
    audited,
    sh,
    request,
    run,
    undo,
    get changes() {
      return changes;
    },
    read: (path) => readFileSync(`${workspace}/${path}`, "utf8"),
    snapshot: () => snapshotOf(workspace),
    pid: () => trackerOf(process.pid, state),
    async kill() {
      const pid = trackerOf(process.pid, state);
      if (pid) await killWhole(pid);
    },
    /** As a daemon that stops and starts again, with `whileStopped` in between. */
    async restart(whileStopped = undefined, settings = {}) {
      await changes.close();
      await whileStopped?.();
      changes = open(settings);
    },
  };
}
