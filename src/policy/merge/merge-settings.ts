import type { Level } from "../levels.js";
import { ofKind, type SettingStatement, type Statement } from "../load/statement.js";
import { tightens } from "./tightening.js";

/** What the system and project trust let a statement do. */
export interface MergeAuthority {
  readonly locked: boolean;
  /** It is for a caller of a service. */
  readonly tightensOnly: boolean;
  /** Whether it is a service's caller's, or the project's while no human has accepted it. */
  isUntrusted(statement: Statement): boolean;
  ignore(statement: Statement, why: "untrusted" | "locked" | "system rule" | "min_level"): void;
}

/** Who may answer and what is recorded are a level's promises, so a lock holds them though the system is silent. */
const PROMISED_BY_LEVEL = /^audit\.|^approval\.client_dialog$/;

/** More of it is no tightening, since it fills a disk. Less of it would empty the recordings that a lock demands. */
const RECORDING_SIZE = "audit.recording_max_bytes";

/** Where records and requests go has no order, so a lock holds what the system gives as it is. */
const FIXED_BY_LOCK = /^(console|http|scratch)\.|^limits\.redis$|^audit\.forward_|^approval\.(webhook|desktop)$/;

/** An ssh_config can give a listed name to any host, and to keep fewer records than all is a loosening. */
const LOOSENS_UNLESS_GIVEN = /^ssh\.config$|^audit\.retain_|^(http|scratch)\./;

const isFloor = (setting: SettingStatement): boolean =>
  setting.layer === "system" || (setting.layer === "preset" && PROMISED_BY_LEVEL.test(setting.key));

function breaksLock({ key, value }: SettingStatement, floor: SettingStatement | undefined): boolean {
  if (!floor) return LOOSENS_UNLESS_GIVEN.test(key);
  if (key === RECORDING_SIZE || key.startsWith("audit.retain_")) return value < floor.value;
  if (key === "ssh.config" || FIXED_BY_LOCK.test(key)) return value !== floor.value;
  return tightens(floor, { ...floor, value });
}

/** The later setting wins, unless it loosens and may not. */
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

/** The level that the system's files alone come to. */
export function systemLevelOf(statements: readonly Statement[]): SettingStatement {
  const last = (name: string): SettingStatement | undefined =>
    ofKind(statements, "setting").findLast(({ key, layer }) => key === name && layer === "system");
  const [level = DEFAULT_LEVEL, minimum] = [last("level"), last("min_level")];
  const floor = minimum && { ...minimum, key: "level" };
  return floor && tightens(floor, level) ? floor : level;
}

/** `--level` beats every file but for a project that tightens it, and nothing goes below the system's `min_level`. */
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
