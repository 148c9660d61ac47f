import type { Level } from "../levels.js";
import { ofKind, type SettingStatement, type Statement } from "../load/statement.js";
import { tightens } from "./tightening.js";

/** What the system layer's lock and the project's trust allow a statement to do. */
export interface MergeAuthority {
  readonly locked: boolean;
  /** The policy is for a caller of a service. */
  readonly tightensOnly: boolean;
  /** Whether the statement comes from a service's caller, or from a project layer that no human has trusted. */
  isUntrusted(statement: Statement): boolean;
  ignore(statement: Statement, why: "untrusted" | "locked" | "system rule" | "min_level"): void;
}

/** Whether a statement that loosens the policy may take effect. If not, it is reported as ignored. */
export function mayLoosen(statement: Statement, authority: MergeAuthority): boolean {
  if (statement.layer === "preset" || statement.layer === "system") return true;
  const why = authority.locked ? "locked" : authority.isUntrusted(statement) && "untrusted";
  if (why) authority.ignore(statement, why);
  return !why;
}

/** A level guarantees who may answer and what is recorded, so a lock fixes these even if the system layer omits them. */
const GUARANTEED_BY_LEVEL = /^(audit|undo)\.|^approval\.client_dialog$/;

/** Raising these is not a tightening, since it fills the disk. Lowering them would drop what a lock requires to be kept. */
const KEPT_AMOUNT = /^audit\.(recording_max_bytes|retain_)|^undo\.(max|retain)_/;

/** Destinations of records and requests have no stricter or looser value, so a lock fixes the system's value. */
const FIXED_BY_LOCK = /^(console|http|scratch)\.|^limits\.redis$|^audit\.forward_|^approval\.(webhook|desktop)$/;

/** Setting these at all loosens: an ssh_config can point a listed name at any host, and retention deletes records. */
const LOOSENS_UNLESS_GIVEN = /^ssh\.config$|^audit\.retain_|^(http|scratch)\./;

const isFloor = (setting: SettingStatement): boolean =>
  setting.layer === "system" || (setting.layer === "preset" && GUARANTEED_BY_LEVEL.test(setting.key));

function breaksLock({ key, value }: SettingStatement, floor: SettingStatement | undefined): boolean {
  if (!floor) return LOOSENS_UNLESS_GIVEN.test(key);
  if (KEPT_AMOUNT.test(key)) return value < floor.value;
  if (key === "ssh.config" || FIXED_BY_LOCK.test(key)) return value !== floor.value;
  return tightens(floor, { ...floor, value });
}

/** The later setting wins, unless it loosens without the authority to do so. */
export function mergeSettings(
  statements: readonly Statement[],
  authority: MergeAuthority,
): Map<string, SettingStatement> {
  const merged = new Map<string, SettingStatement>();
  const floors = new Map<string, SettingStatement>();
  for (const setting of ofKind(statements, "setting")) {
    const before = merged.get(setting.key);
    const isBound = authority.locked && setting.layer !== "system" && setting.layer !== "preset";
    if (authority.isUntrusted(setting) && !tightens(setting, before)) {
      if (setting.value !== before?.value) authority.ignore(setting, "untrusted");
    } else if (isBound && breaksLock(setting, floors.get(setting.key))) authority.ignore(setting, "locked");
    else merged.set(setting.key, setting);
    if (authority.locked && isFloor(setting)) floors.set(setting.key, setting);
  }
  return merged;
}

const DEFAULT_LEVEL: SettingStatement = {
  kind: "setting",
  key: "level",
  value: "medium",
  source: "default",
  layer: "preset",
};

/** The level that the system layer alone selects. */
export function systemLevelOf(statements: readonly Statement[]): SettingStatement {
  const last = (name: string): SettingStatement | undefined =>
    ofKind(statements, "setting").findLast(({ key, layer }) => key === name && layer === "system");
  const [level = DEFAULT_LEVEL, minimum] = [last("level"), last("min_level")];
  const floor = minimum && { ...minimum, key: "level" };
  return floor && tightens(floor, level) ? floor : level;
}

/** `--level` beats every file except a project that tightens it, and nothing goes below the system's `min_level`. */
export function chooseLevel(
  statements: readonly Statement[],
  flag: Level | undefined,
  authority: MergeAuthority,
): SettingStatement {
  const settings = ofKind(statements, "setting");
  const levels = settings.filter(({ key }) => key === "level");
  let chosen = flag
    ? { ...DEFAULT_LEVEL, value: flag, source: "--level", layer: "flag" as const }
    : (levels.findLast(({ layer }) => layer !== "project") ?? DEFAULT_LEVEL);
  for (const level of levels.filter(({ layer }) => layer === "project")) {
    if (tightens(level, chosen) || !(flag || authority.isUntrusted(level))) chosen = level;
    else if (!flag && level.value !== chosen.value) authority.ignore(level, "untrusted");
  }
  const minimum = settings.findLast(({ key }) => key === "min_level");
  const floor = authority.tightensOnly ? systemLevelOf(statements) : minimum && { ...minimum, key: "level" };
  if (!floor || !tightens(floor, chosen)) return chosen;
  if (chosen !== DEFAULT_LEVEL) authority.ignore(chosen, "min_level");
  return floor;
}
