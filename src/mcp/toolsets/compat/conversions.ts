// Units, waits and notices that several compatible toolsets use.
import { joinMessages, type Message } from "../../../common/advice.js";
import { GateError } from "../../../common/errors.js";
import type { Result } from "../../../gateway/result.js";
import type { TypedCommandArguments } from "../../../gateway/tools/typed-command.js";
import type { WaitArguments } from "../../../gateway/wait-arguments.js";
import type { StepOptions } from "./step.js";

/** A command that is only the name of a shell which the core drives. */
export const PLAIN_SHELL = /^\s*(?:[\w./+-]*\/)?(?:bash|zsh|sh|dash|ash)\s*$/;

export const epochSeconds = (time: string): number => Date.parse(time) / 1000;

export const toMs = (seconds: number): number => Math.round(seconds * 1000);

/** Waits for a prompt at most this long, and reads nothing. */
export const peekAtPrompt = (wait_ms: number): WaitArguments => ({
  wait_ms,
  max_bytes: 0,
  literal: { until: "prompt", peek: true },
});

/** After an approval, the same wait as for opening a local terminal. */
export const AFTER_OPENING: WaitArguments = peekAtPrompt(500);

/** These toolsets have no tool that runs a command, so a typed command must be able to get elevation. */
export const asCommand = (unconfined: boolean | undefined): TypedCommandArguments => ({
  may_elevate: true,
  unconfined,
});

export const hintWithDroppedBytes = ({ hint, dropped_bytes }: Result): Message | undefined =>
  joinMessages(hint, !!dropped_bytes && `${dropped_bytes} bytes of earlier output are left out.`);

export const REPORTING_DROPS: StepOptions = { notice: hintWithDroppedBytes };
export const NO_NOTICE: StepOptions = { notice: () => undefined };

export const invalid = (why: string, next: string): GateError =>
  new GateError("invalid", { what: "Nothing was done.", why, next });
