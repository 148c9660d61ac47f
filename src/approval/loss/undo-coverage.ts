import { plural } from "../../common/text/format.js";
import type { FileCoverage } from "../../undo/survey/survey-batch.js";

/** `staged`: the file's staged version is in a git directory outside the workspace. */
export type FileGap = Exclude<FileCoverage, "saved" | "store"> | "staged";

const FILE_GAPS: Readonly<Record<FileGap, string>> = {
  too_large: "too large",
  outside: "outside the workspace",
  disposable: "disposable",
  unreadable: "unreadable",
  no_space: "with no room in the undo store",
  pending: "not saved yet",
  too_many: "past the limit on tracked files",
  lost: "missing from the undo store",
  special: "FIFO, socket or device",
  staged: "staged outside the workspace",
};

/** What an action reaches beside the counted files. */
const OTHER_GAPS = {
  remote: "remote files",
  server: "what the server changes outside the workspace",
  git_directory: "git's branch and index, which are outside the workspace",
};

/** Each applies to everything. */
const OUTAGES = {
  off: "is off, so it can bring back nothing",
  failed: "has failed, so it can bring back nothing",
  busy: "is not answering, so it may bring back nothing",
  store: "can bring back nothing, since its store is deleted too",
};

export type UndoGap = FileGap | keyof typeof OTHER_GAPS | keyof typeof OUTAGES;

/** What undo could bring back of a request's loss, as `approvals --json` prints it. */
export interface UndoCoverage {
  /** How many of the counted files undo has. */
  readonly restorable: number;
  /** By reason, how many it does not have. Null if that is not a number of files. */
  readonly unsaved: Readonly<Partial<Record<UndoGap, number | null>>>;
  /** Every file at stake is in one of these numbers. */
  readonly complete: boolean;
}

export const isFileGap = (reason: string): reason is FileGap => Object.hasOwn(FILE_GAPS, reason);

export const withGap = (gap: UndoGap, known?: UndoCoverage): UndoCoverage => ({
  restorable: known?.restorable ?? 0,
  unsaved: { ...known?.unsaved, [gap]: null },
  complete: false,
});

const textsOf = (texts: Readonly<Record<string, string>>, { unsaved }: UndoCoverage): string[] =>
  Object.entries(texts).flatMap(([gap, text]) => (gap in unsaved ? text : []));

const countedGapsOf = ({ unsaved }: UndoCoverage): [gap: FileGap, files: number][] =>
  Object.entries(unsaved)
    .flatMap(([gap, files]): [FileGap, number][] => (isFileGap(gap) && files ? [[gap, files]] : []))
    .sort(([, one], [, other]) => other - one);

const unsavedFilesOf = (coverage: UndoCoverage): number =>
  countedGapsOf(coverage).reduce((sum, [, files]) => sum + files, 0);

export const isFullyCovered = ({ complete, unsaved }: UndoCoverage): boolean =>
  complete && Object.keys(unsaved).length === 0;

/** A sentence whose subject is undo. */
export function describeCoverage(coverage: UndoCoverage): string {
  const [outage] = textsOf(OUTAGES, coverage);
  if (outage) return outage;
  const { restorable, complete } = coverage;
  const [gaps, unsaved] = [countedGapsOf(coverage), unsavedFilesOf(coverage)];
  const others = textsOf(OTHER_GAPS, coverage).join(", or ");
  if (unsaved > 0) {
    const files = `${restorable > 0 ? `${unsaved} of ` : ""}${plural(unsaved + restorable, "file")}`;
    const reasons = gaps.map(([gap, count]) => `${gaps.length > 1 ? `${count} ` : ""}${FILE_GAPS[gap]}`).join(", ");
    return `cannot bring back ${files} (${reasons})${others ? `, or ${others}` : complete ? "" : ", and perhaps more"}`;
  }
  if (restorable === 0)
    return others ? `cannot bring back ${others}` : "may not cover it: the files could not be counted";
  if (isFullyCovered(coverage)) return `can bring back ${restorable > 1 ? `all ${restorable} files` : "the file"}`;
  return `can bring back ${plural(restorable, "counted file")}, but ${others ? `not ${others}` : "there may be others"}`;
}

/** A few words for a summary. Undefined unless some of the loss is known to be out of undo's reach. */
export function summarizeGaps(coverage: UndoCoverage): string | undefined {
  const { restorable, unsaved } = coverage;
  if (Object.keys(unsaved).every((gap) => gap === "busy" || gap === "server")) return undefined;
  const files = unsavedFilesOf(coverage);
  return restorable === 0 ? "no undo" : files > 0 ? `no undo for ${files}` : "only partial undo";
}
