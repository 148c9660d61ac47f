import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { homeOf } from "../../common/locations.js";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { plural } from "../../common/text/format.js";
import { scratchLimitsOf } from "../../daemon/cleanup/scratch-expiry.js";
import { enforcementFor } from "../../gateway/enforcement.js";
import { ownDirectoriesOf } from "../../gateway/pipeline/facts.js";
import { loadPolicy } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { Policy } from "../../policy/policy.js";
import { compileConfinement } from "../../sandbox/compile/compile-confinement.js";
import type { Confinement, SandboxBackend } from "../../sandbox/confinement.js";
import {
  type MachineSupport,
  type ProbeResult,
  probeMachine,
  probeStrictSandbox,
} from "../../sandbox/machine-support.js";
import { isScratchPresent, ownScratchFolders, ScratchFolders } from "../../sandbox/scratch-folders.js";
import { scratchFor } from "../../sandbox/scratch-roots.js";
import { locationsForInputs } from "../policy/effective-inputs.js";
import type { DoctorFinding } from "./doctor-finding.js";
import { sourceFindings } from "./source-findings.js";

const SCOPES_SINCE_ABI = 6;

const probeFinding = (name: string, { error }: ProbeResult<unknown>, detail: string): DoctorFinding =>
  error === undefined ? { name, status: "ok", detail } : { name, status: "warning", detail: error };

function terminalConfinement(sandbox: SandboxBackend, policy: Policy, inputs: PolicyInputs): Confinement {
  const { env, workspace } = inputs;
  const ownDirectories = ownDirectoriesOf(locationsForInputs(inputs));
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "ptygate-")));
  const context = { policy, workspace, env, home: homeOf(env), ownDirectories, scratch };
  const confinement = compileConfinement(sandbox, context);
  rmSync(scratch, { recursive: true });
  return confinement;
}

function sandboxLimits({ sandbox, gaps }: Confinement, machine: MachineSupport, { workspace }: PolicyInputs): string[] {
  const isLandlock = sandbox.kind === "landlock";
  return [
    ...gaps,
    isLandlock
      ? "Under Landlock, .ptygate/ and the files that start MCP servers are protected in the workspace only by the rules and project trust, and programs get no Unix sockets."
      : "In the workspace, the sandbox protects .ptygate/ and the files that start MCP servers only if they exist when a terminal opens. Otherwise the rules and project trust do.",
    isLandlock
      ? "Under Landlock, a program can list any folder, change the mode and times of any file of yours, use the machine's own /tmp, and read from and write to your other terminals. bubblewrap prevents these."
      : "A hidden path that appears later in a writable folder, or as another project's .env, can be read for a moment by a program that already runs. A socket that is made later in a subfolder of home can be reached.",
    machine.landlockAbi < SCOPES_SINCE_ABI &&
      `Before Linux 6.12, a program can ${isLandlock ? "signal your other processes" : "reach abstract sockets, such as that of X11"}.`,
    process.getuid?.() === 0 && "The kernel does not apply limits.processes to root.",
    process.getuid?.() === 0 &&
      "Inside the sandbox root has no special rights, so it cannot use a workspace that is closed to it by its owner.",
    isWithin(workspace, PACKAGE_ROOT) && "The workspace is ptygate's own checkout, so an agent can change the gate.",
  ].filter((limit) => limit !== false);
}

/** Users cannot read a service's records, so their scratch directories are found by owner. */
function scratchFindings(inputs: PolicyInputs, { settings }: Policy): DoctorFinding[] {
  const { retain_days } = scratchLimitsOf(settings);
  const lines = inputs.tightensOnly
    ? ownScratchFolders().map((folder) => scratchFor("/tmp", folder))
    : new ScratchFolders(locationsForInputs(inputs).state)
        .all()
        .filter(isScratchPresent)
        .map(({ folder, principal, workspace }) => `${scratchFor("/tmp", folder)}, of ${principal} in ${workspace}`);
  const intro = `What agents put in /tmp is kept for ${plural(retain_days, "day")} after its last use, in:`;
  return lines.length > 0 ? [{ name: "scratch", status: "ok", detail: [intro, ...lines].join("\n") }] : [];
}

/** Tests each enforcement stage on this machine, and reports which of them the policy's terminals get. */
export async function enforcementFindings(
  inputs: PolicyInputs,
): Promise<{ findings: DoctorFinding[]; enforcement: readonly string[] }> {
  const machine = await probeMachine(tmpdir());
  const confined = "It kept a file hidden, and another read-only";
  const findings = [
    probeFinding("exec gate", machine.gate, "It let one program start, and ended another."),
    probeFinding("bubblewrap", machine.bubblewrap, `${confined}.`),
    probeFinding("landlock", machine.landlock, `${confined} (ABI ${machine.landlockAbi}).`),
  ];
  // A policy that does not load has a finding of its own.
  const policy = tryOrUndefined(() => loadPolicy(inputs));
  if (!policy) return { findings, enforcement: [] };
  findings.push(...scratchFindings(inputs, policy));
  const { stages: enforcement, shortfall, sandbox, canOpen } = enforcementFor(machine, policy);
  const name = "enforcement";
  const strict =
    canOpen && sandbox && policy.level === "high" ? await probeStrictSandbox(tmpdir(), sandbox) : undefined;
  const error = canOpen
    ? strict?.error
    : `Level high opens no terminal without the exec gate and bubblewrap. ${shortfall}`;
  if (error) return { findings: [...findings, { name, status: "failed", detail: error }], enforcement: ["text"] };
  const stages = `${enforcement.join(", ")}${sandbox ? ` (${sandbox.kind})` : ""}`;
  const detail = `At level ${policy.level}: ${stages}.${shortfall ? ` ${shortfall}` : ""}`;
  findings.push({ name, status: shortfall ? "warning" : "ok", detail });
  if (!sandbox) return { findings, enforcement };
  const confinement = terminalConfinement(sandbox, policy, inputs);
  for (const limit of sandboxLimits(confinement, machine, inputs))
    findings.push({ name, status: "warning", detail: limit });
  findings.push(...(await sourceFindings(inputs, policy, confinement)));
  return { findings, enforcement };
}
