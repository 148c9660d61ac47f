import { GateError } from "../common/errors.js";
import type { Level } from "../policy/policy.js";

/** The layers that are in force. */
export const ENFORCEMENT: readonly "text"[] = ["text"];

/** `high` promises confinement, and a terminal that only looked confined would do harm. */
export const canOpenAt = (level: Level): boolean => level !== "high";

export const cannotConfine = (): GateError =>
  new GateError("unavailable", {
    what: "No terminal opens at level high.",
    why: "That level needs an exec gate and a sandbox, and this version of ptygate enforces on text alone.",
    next: "policy_check still judges. To run commands, the user must choose level medium.",
  });
