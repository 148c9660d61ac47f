import type { Layer } from "../approval/placement.js";
import { GateError } from "../common/errors.js";
import type { Policy } from "../policy/policy.js";
import type { Sandbox } from "../sandbox/confinement.js";
import type { Machine } from "../sandbox/machine.js";

/** What a policy's terminals get on this machine. */
export interface Layers {
  readonly isSupervised: boolean;
  readonly isGated: boolean;
  readonly sandbox?: Sandbox;
  readonly enforcement: readonly Layer[];
  /** What the level asks for and is not in force, with the remedy. */
  readonly shortfall?: string;
  /** `high` promises confinement, and a terminal that only looked confined would do harm. */
  readonly canOpen: boolean;
}

export const enforcementOf = (isGated: boolean, isConfined: boolean): Layer[] => [
  "text",
  ...(isGated ? (["exec"] as const) : []),
  ...(isConfined ? (["sandbox"] as const) : []),
];

export function layersOf(machine: Machine, { level, settings }: Policy): Layers {
  const isSupervised = level !== "off" && machine.supervisor.works === true;
  if (level === "off" || level === "low") return { isSupervised, isGated: false, enforcement: ["text"], canOpen: true };
  const isGated = machine.gate.works === true;
  const wantsLandlock = settings.sandbox.backend === "landlock";
  const sandbox = (wantsLandlock ? undefined : machine.bubblewrap.works) ?? machine.landlock.works;
  const canOpen = level !== "high" || sandbox?.kind === "bubblewrap";
  const cause = wantsLandlock
    ? (machine.landlock.fault ?? 'The policy sets sandbox.backend to "landlock".')
    : machine.bubblewrap.fault;
  const shortfall = !isGated
    ? `Only the text of commands is judged. ${machine.gate.fault}`
    : !sandbox
      ? `There is no sandbox. ${cause}`
      : canOpen
        ? undefined
        : cause;
  return { isSupervised, isGated, sandbox, enforcement: enforcementOf(isGated, !!sandbox), shortfall, canOpen };
}

export const cannotConfine = ({ shortfall }: Layers): GateError =>
  new GateError("unavailable", {
    what: "No terminal opens at level high, which needs the exec gate and bubblewrap.",
    why: shortfall,
    next: "policy_check still judges. The user can mend that and run `ptygate stop`, or choose level medium.",
  });
