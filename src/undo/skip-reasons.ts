import { UNSAVED_REASONS } from "./file-version.js";
import type { SkipReason, UndoPlan } from "./protocol.js";

export const SKIP_REASONS: Readonly<Record<SkipReason, string>> = {
  ...UNSAVED_REASONS,
  edited: "edited later",
  irreversible: "what is there now is not saved",
  not_empty: "has other files in it",
  blocked: "another file or folder is in the way",
  foreign: "it or its folder belongs to another user",
};

/** A new folder that stays for the sake of other files in it does not count. */
export const unrestoredOf = ({ skipped }: UndoPlan): UndoPlan["skipped"] =>
  skipped.filter(({ reason }) => reason !== "not_empty");

export const yieldsToForce = ({ reason }: { readonly reason: SkipReason }): boolean =>
  reason === "edited" || reason === "irreversible" || reason === "blocked";
