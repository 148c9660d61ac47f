import type { EnforcementStage } from "../approval/placement.js";
import { advice, joinMessages, NAME } from "../common/advice.js";
import { GateError } from "../common/errors.js";
import { isNetworkOpen } from "../policy/network/network-policy.js";
import type { Policy } from "../policy/policy.js";
import { networkOf } from "../sandbox/compile/compile-confinement.js";
import type { Confinement, SandboxBackend } from "../sandbox/confinement.js";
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

type NetworkMode = Pick<Confinement, "hasNetwork" | "isNetworkGated">;

export const stagesOf = ({
  isGated,
  confinement,
  agent,
}: {
  isGated: boolean;
  confinement?: NetworkMode;
  /** Set for a wrapped agent, whose commands arrive as programs and never as text. */
  agent?: unknown;
}): EnforcementStage[] => [
  ...(agent ? [] : (["text"] as const)),
  ...(isGated ? (["exec"] as const) : []),
  ...(confinement ? (["sandbox"] as const) : []),
  ...(confinement?.isNetworkGated ? ([confinement.hasNetwork ? "tcp" : "network"] as const) : []),
];

const TCP_ONLY =
  "Under Landlock the network gate judges only TCP connections: UDP, and so DNS, can carry data out, and a server is open to other machines.";

function networkShortfall(sandbox: SandboxBackend, policy: Policy): string | undefined {
  if (isNetworkOpen(policy)) return undefined;
  if (sandbox.networkError === undefined) return sandbox.kind === "landlock" ? TCP_ONLY : undefined;
  return `${policy.level === "high" ? "There is no network." : "The network is open."} ${sandbox.networkError}`;
}

export function enforcementFor(machine: MachineSupport, policy: Policy, isWrapped?: boolean): Enforcement {
  const { level, settings } = policy;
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
    ? `Only the text of commands is judged, and the network is open. ${machine.gate.error}`
    : !sandbox
      ? `There is no sandbox, and the network is open. ${cause}`
      : canOpen
        ? networkShortfall(sandbox, policy)
        : cause;
  const stages = stagesOf({ isGated, confinement: sandbox && networkOf(sandbox, policy), agent: isWrapped });
  return { isSupervised, isGated, sandbox, stages, shortfall, canOpen };
}

/** The most that this machine can enforce. */
export function stagesOfMachine({ gate, bubblewrap, landlock }: MachineSupport): EnforcementStage[] {
  const sandbox = bubblewrap.works ?? landlock.works;
  const confinement = sandbox && { hasNetwork: sandbox.kind === "landlock", isNetworkGated: !sandbox.networkError };
  return stagesOf({ isGated: !!gate.works, confinement });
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
