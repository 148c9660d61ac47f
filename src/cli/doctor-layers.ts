import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { homeOf } from "../common/locations.js";
import { PACKAGE_ROOT } from "../common/package-info.js";
import { ifVisible } from "../common/processes.js";
import { counted } from "../common/wording.js";
import { scratchLimitsOf } from "../daemon/cleanup/scratch-expiry.js";
import { layersOf } from "../gateway/enforcement.js";
import { ownFoldersOf } from "../gateway/facts.js";
import { isWithin } from "../policy/judging/path-glob.js";
import { loadPolicy, type PolicyInputs } from "../policy/load.js";
import type { Policy } from "../policy/policy.js";
import { compileConfinement } from "../sandbox/compile.js";
import type { Sandbox } from "../sandbox/confinement.js";
import { type Machine, type Trial, tryMachine, tryStrictSandbox } from "../sandbox/machine.js";
import { scratchFor } from "../sandbox/scratch.js";
import { isPresent, ownScratchFolders, ScratchFolders } from "../sandbox/scratch-folders.js";
import type { Finding } from "./doctor.js";
import { locationsUnder } from "./served-policy.js";

type Named = Finding & { readonly name: string };

const SCOPES_SINCE_ABI = 6;

const ofTrial = (name: string, { fault }: Trial<unknown>, detail: string): Named =>
  fault === undefined ? { name, status: "ok", detail } : { name, status: "warning", detail: fault };

async function sandboxLimits(
  sandbox: Sandbox,
  machine: Machine,
  policy: Policy,
  inputs: PolicyInputs,
): Promise<string[]> {
  const { env, workspace } = inputs;
  const own = ownFoldersOf(locationsUnder(inputs));
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "ptygate-")));
  const site = { policy, workspace, env, home: homeOf(env), own, scratch };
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
    : new ScratchFolders(locationsUnder(inputs).state)
        .all()
        .filter(isPresent)
        .map(({ folder, principal, workspace }) => `${scratchFor("/tmp", folder)}, of ${principal} in ${workspace}`);
  const intro = `What agents put in /tmp is kept for ${counted(retain_days, "day")} after its last use, in:`;
  return lines.length > 0 ? [{ name: "scratch", status: "ok", detail: [intro, ...lines].join("\n") }] : [];
}

/** Tries each layer for real, and says which of them the policy's terminals get. */
export async function machineFindings(
  inputs: PolicyInputs,
): Promise<{ findings: Named[]; enforcement: readonly string[] }> {
  const machine = await tryMachine(tmpdir());
  const findings = [
    ofTrial("exec gate", machine.gate, "It let one program start, and ended another."),
    ofTrial("bubblewrap", machine.bubblewrap, "It kept a file hidden, and another read-only."),
    ofTrial("landlock", machine.landlock, `It kept a file hidden, and another read-only (ABI ${machine.landlockAbi}).`),
  ];
  // A policy that does not load has a finding of its own.
  const policy = ifVisible(() => loadPolicy(inputs));
  if (!policy) return { findings, enforcement: [] };
  findings.push(...scratchFindings(inputs, policy));
  const { enforcement, shortfall, sandbox, canOpen } = layersOf(machine, policy);
  const name = "enforcement";
  if (!canOpen) {
    findings.push({
      name,
      status: "failed",
      detail: `Level high opens no terminal without the exec gate and bubblewrap. ${shortfall}`,
    });
    return { findings, enforcement: ["text"] };
  }
  const strict = sandbox && policy.level === "high" ? await tryStrictSandbox(tmpdir(), sandbox) : undefined;
  if (strict?.fault) {
    findings.push({ name, status: "failed", detail: strict.fault });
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
