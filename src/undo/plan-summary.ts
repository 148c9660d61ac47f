import { collapseGit, type PathRow } from "./path-summary.js";
import type { UndoPlan } from "./protocol.js";
import { SKIP_REASONS } from "./skip-reasons.js";
import { parentOf } from "./working-directory.js";

export type PlanRows = Readonly<Record<"restore" | "delete" | "leave" | "failed", PathRow[]>>;

/** A plan as people and agents are shown it. A folder that comes or goes with its files has no row. */
export function planRowsOf(
  { steps, skipped }: UndoPlan,
  failed: readonly { path: string; message: string }[] = [],
): PlanRows {
  const parents = new Set(steps.map(({ path }) => parentOf(`/${path}`).slice(1)));
  const failedPaths = new Set(failed.map(({ path }) => path));
  const shown = steps.filter(
    ({ path, change, isDirectory, forced }) =>
      !failedPaths.has(path) && (!isDirectory || forced || change === "modified" || !parents.has(path)),
  );
  const rowsOf = (label: "restore" | "delete"): PathRow[] =>
    collapseGit(
      shown
        .filter(({ change }) => (change === "deleted") === (label === "delete"))
        .map(({ path, forced }) => ({ label, path, note: forced && `forced: ${SKIP_REASONS[forced]}` })),
    );
  return {
    restore: rowsOf("restore"),
    delete: rowsOf("delete"),
    leave: collapseGit(skipped.map(({ path, reason }) => ({ label: "leave", path, note: SKIP_REASONS[reason] }))),
    failed: collapseGit(failed.map(({ path, message }) => ({ label: "failed", path, note: message }))),
  };
}
