import type { EnforcementStage } from "../approval/placement.js";
import { advice, joinMessages, NAME } from "../common/advice.js";
import { GateError } from "../common/errors.js";
import type { Policy } from "../policy/policy.js";
import type { SandboxBackend } from "../sandbox/confinement.js";
import type { MachineSupport } from "../sandbox/machine-support.js";

/** The enforcement stages that a policy's terminals get on this machine. */
export interface Enforcement {
  readonly isSupervised: boolean;
  readonly isGated: boolean;
  readonly sandbox?: SandboxBackend;
  readonly stages: readonly EnforcementStage[];
  /** What the level asks for but is not in force, with the fix. */
  readonly shortfall?: string;
  /** `high` promises confinement, and a terminal that only appeared confined would do harm. */
  readonly canOpen: boolean;
}

export const stagesOf = ({ isGated, confinement }: { isGated: boolean; confinement?: object }): EnforcementStage[] => [
  "text",
  ...(isGated ? (["exec"] as const) : []),
  ...(confinement ? (["sandbox"] as const) : []),
];

export function enforcementFor(machine: MachineSupport, { level, settings }: Policy): Enforcement {
  const isSupervised = level !== "off" && machine.supervisor.works === true;
  if (level === "off" || level === "low") return { isSupervised, isGated: false, stages: ["text"], canOpen: true };
  const isGated = machine.gate.works === true;
  const wantsLandlock = settings.sandbox.backend === "landlock";
  const sandbox = (wantsLandlock ? undefined : machine.bubblewrap.works) ?? machine.landlock.works;
  const canOpen = level !== "high" || sandbox?.kind === "bubblewrap";
  const cause = wantsLandlock
    ? (machine.landlock.error ?? 'The policy sets sandbox.backend to "landlock".')
    : machine.bubblewrap.error;
  const shortfall = !isGated
    ? `Only the text of commands is judged. ${machine.gate.error}`
    : !sandbox
      ? `There is no sandbox. ${cause}`
      : canOpen
        ? undefined
        : cause;
  return { isSupervised, isGated, sandbox, stages: stagesOf({ isGated, confinement: sandbox }), shortfall, canOpen };
}

export const cannotConfine = ({ shortfall }: Enforcement): GateError =>
  new GateError("unavailable", {
    what: "No terminal opens at level high, which needs the exec gate and bubblewrap.",
    why: shortfall,
    next: joinMessages(
      advice`${NAME.check} still judges.`,
      "The user can fix that and run `ptygate stop`, or choose level medium.",
    ),
  });
