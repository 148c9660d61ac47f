import { type Level, rankOf } from "../levels.js";
import type { ListName, SettingStatement, Statement } from "../load/statement.js";

const STRICTER_WHEN_LOWER = /^limits\.(?!redis$)|^approval\.(expire_seconds|client_dialog)$|^terminal\.idle_seconds$/;
const STRICTER_WHEN_HIGHER = /^approval\.(unattended|quorum)$|^audit\.(sync|recordings)$|^undo\.enabled$/;
const RESTRICTING_LISTS: readonly ListName[] = ["paths.hide", "paths.read_only", "env.drop", "network.deny"];

/** Higher is stricter. Undefined for a setting with no such order, such as the shell. */
function strictnessOf({ key, value }: SettingStatement): number | undefined {
  if (key === "level") return rankOf(value as Level);
  if (key === "sandbox.backend") return Number(value !== "landlock");
  if (STRICTER_WHEN_LOWER.test(key)) return -Number(value);
  return STRICTER_WHEN_HIGHER.test(key) ? Number(value) : undefined;
}

/** Whether replacing `before` with `setting` could only make the gate stricter. */
export function tightens(setting: SettingStatement, before: SettingStatement | undefined): boolean {
  const strictness = strictnessOf(setting);
  return strictness !== undefined && (before === undefined || strictness > (strictnessOf(before) ?? Infinity));
}

/** Whether a statement can restrict. A setting does so only if it also `tightens` the earlier value. */
export function restricts(statement: Statement): boolean {
  switch (statement.kind) {
    case "rule":
      return statement.definition.decision !== "allow" && !statement.definition.needs;
    case "override":
    case "upstream":
    case "credential":
    case "argument":
      return false;
    case "entry":
      return RESTRICTING_LISTS.includes(statement.list);
    case "setting":
      return tightens(statement, undefined);
  }
}
