import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { homeOf } from "../../common/locations.js";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { tryOrUndefined } from "../../common/process/procfs.js";
import { plural } from "../../common/text/format.js";
import { scratchLimitsOf } from "../../daemon/cleanup/scratch-expiry.js";
import { enforcementFor } from "../../gateway/enforcement.js";
import { ownDirectoriesOf } from "../../gateway/pipeline/facts.js";
import { loadPolicy, type PolicyInputs } from "../../policy/load/load-policy.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { Policy } from "../../policy/policy.js";
import { compileConfinement } from "../../sandbox/compile/compile-confinement.js";
import type { SandboxBackend } from "../../sandbox/confinement.js";
import {
  type MachineSupport,
  type ProbeResult,
  probeMachine,
  probeStrictSandbox,
} from "../../sandbox/machine-support.js";
import { isScratchPresent, ownScratchFolders, ScratchFolders } from "../../sandbox/scratch-folders.js";
import { scratchFor } from "../../sandbox/scratch-roots.js";
import { locationsForInputs } from "../policy/effective-inputs.js";
import type { Finding } from "./doctor-command.js";

type Named = Finding & { readonly name: string };

const SCOPES_SINCE_ABI = 6;

const probeFinding = (name: string, { error }: ProbeResult<unknown>, detail: string): Named =>
  error === undefined ? { name, status: "ok", detail } : { name, status: "warning", detail: error };

async function sandboxLimits(
  sandbox: SandboxBackend,
  machine: MachineSupport,
  policy: Policy,
  inputs: PolicyInputs,
): Promise<string[]> {
  const { env, workspace } = inputs;
  const own = ownDirectoriesOf(locationsForInputs(inputs));
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "ptygate-")));
  const site = { policy, workspace, env, home: homeOf(env), ownDirectories: own, scratch };
  const { gaps } = compileConfinement(sandbox, site);
  rmSync(scratch, { recursive: true });
  const isLandlock = sandbox.kind === "landlock";
  return [
    ...gaps,
    isLandlock
      ? "Under Landlock, .ptygate/ and the files that start MCP servers are held in the workspace only by the rules and project trust, and programs get no Unix sockets."
      : "In the workspace, the sandbox holds .ptygate/ and the files that start MCP servers only if they exist when a terminal opens. Otherwise the rules and project trust do.",
    isLandlock
      ? "Under Landlock, a program can list any folder, change the mode and times of any file of yours, use the machine's own /tmp, and read from and write to your other terminals. bubblewrap prevents these."
      : "Credentials and sockets are hidden as they are when a terminal opens. One that is made or replaced later can be seen from that terminal.",
    machine.landlockAbi < SCOPES_SINCE_ABI &&
      `Before Linux 6.12, a program can ${isLandlock ? "signal your other processes" : "reach abstract sockets, such as that of X11"}.`,
    process.getuid?.() === 0 && "The kernel does not apply limits.processes to root.",
    process.getuid?.() === 0 &&
      "Inside the sandbox root has no special rights, so it cannot use a workspace that is closed to it by its owner.",
    isWithin(workspace, PACKAGE_ROOT) && "The workspace is ptygate's own checkout, so an agent can change the gate.",
  ].filter((limit) => limit !== false);
}

/** A service's records are closed to its users, so theirs are found by owner. */
function scratchFindings(inputs: PolicyInputs, { settings }: Policy): Named[] {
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

/** Tries each layer for real, and says which of them the policy's terminals get. */
export async function enforcementFindings(
  inputs: PolicyInputs,
): Promise<{ findings: Named[]; enforcement: readonly string[] }> {
  const machine = await probeMachine(tmpdir());
  const findings = [
    probeFinding("exec gate", machine.gate, "It let one program start, and ended another."),
    probeFinding("bubblewrap", machine.bubblewrap, "It kept a file hidden, and another read-only."),
    probeFinding(
      "landlock",
      machine.landlock,
      `It kept a file hidden, and another read-only (ABI ${machine.landlockAbi}).`,
    ),
  ];
  // A policy that does not load has a finding of its own.
  const policy = tryOrUndefined(() => loadPolicy(inputs));
  if (!policy) return { findings, enforcement: [] };
  findings.push(...scratchFindings(inputs, policy));
  const { enforcement, shortfall, sandbox, canOpen } = enforcementFor(machine, policy);
  const name = "enforcement";
  if (!canOpen) {
    findings.push({
      name,
      status: "failed",
      detail: `Level high opens no terminal without the exec gate and bubblewrap. ${shortfall}`,
    });
    return { findings, enforcement: ["text"] };
  }
  const strict = sandbox && policy.level === "high" ? await probeStrictSandbox(tmpdir(), sandbox) : undefined;
  if (strict?.error) {
    findings.push({ name, status: "failed", detail: strict.error });
    return { findings, enforcement: ["text"] };
  }
  const layers = `${enforcement.join(", ")}${sandbox ? ` (${sandbox.kind})` : ""}`;
  const detail = `At level ${policy.level}: ${layers}.${shortfall ? ` ${shortfall}` : ""}`;
  findings.push({ name, status: shortfall ? "warning" : "ok", detail });
  for (const limit of sandbox ? await sandboxLimits(sandbox, machine, policy, inputs) : []) {
    findings.push({ name, status: "warning", detail: limit });
  }
  return { findings, enforcement };
}
