import { dirname } from "node:path";
import { joinMessages } from "../common/advice.js";
import { type ErrorCode, GateError, textOf } from "../common/errors.js";
import { explainDiskError } from "../common/fs/disk-health.js";
import { outdatedNotice } from "../common/installation.js";

/** The errors that a changed installation or a full disk can cause. The others already explain themselves. */
const UNEXPLAINED: readonly ErrorCode[] = ["internal", "unavailable", "bad_config"];

/** `error`, or one that names its likely cause and the fix, if that cause is a full disk or an outdated daemon. */
export function diagnose(error: unknown): unknown {
  if (error instanceof GateError && !UNEXPLAINED.includes(error.code)) return error;
  const { path } = Object(error);
  const disk = explainDiskError(error, typeof path === "string" ? dirname(path) : "ptygate's files");
  if (disk) return new GateError("unavailable", { what: "The call failed, because", ...disk });
  const outdated = outdatedNotice();
  if (!outdated) return error;
  const fault = error instanceof GateError ? error.fault : undefined;
  const next = joinMessages("The call failed with:", textOf(error));
  return new GateError("unavailable", { fault, what: outdated, next });
}
