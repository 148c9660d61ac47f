import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { messageOf } from "../common/errors.js";
import { exists } from "../common/impersonation.js";
import { childStdio } from "../common/process/children.js";
import type { SandboxBackend } from "./confinement.js";
import { REMEDIES, remedyForBubblewrap, remedyForGate, remedyForSupervisor } from "./remedies.js";
import { landlockAbi, SUPERVISOR } from "./supervisor/binary.js";
import { type ExecHandler, type Supervision, Supervisor } from "./supervisor/supervisor.js";
import { PathZones } from "./zones.js";

/** A layer that works here, or why it does not and how to mend that. */
export type ProbeResult<T> =
  { readonly works: T; readonly fault?: undefined } | { readonly works?: undefined; readonly fault: string };

/** What this machine can enforce, each layer tried for real. */
export interface MachineSupport {
  /** The supervisor runs, and can keep a process tree together. */
  readonly supervisor: ProbeResult<true>;
  readonly gate: ProbeResult<true>;
  readonly bubblewrap: ProbeResult<SandboxBackend>;
  readonly landlock: ProbeResult<SandboxBackend>;
  readonly landlockAbi: number;
}

/** Not the PATH, which often leads through folders that an agent can write. */
const BUBBLEWRAP_PATHS = ["/usr/bin", "/usr/local/bin", "/bin", "/run/current-system/sw/bin"].map(
  (folder) => `${folder}/bwrap`,
);

/** Before this version, Landlock lets a program empty any file. */
const MIN_LANDLOCK_ABI = 3;
const PROBE_TIMEOUT_MS = 10_000;

/** Lets the first program start and refuses the second. */
function probeHandler(): ExecHandler {
  let starts = 0;
  return { decide: (start) => start.answer(++starts === 1), refusedUninspectable() {} };
}

const GATE_SCRIPT = '"$0" -c "echo allowed"; "$0" -c "echo refused"; echo end';
const SANDBOX_SCRIPT = 'read -r line < secret && echo read; echo x >> other && echo wrote; "$0" -c "echo end"';

/** Runs `script` in `folder`, and throws what went wrong unless it prints just `expected`. */
async function expectOutput(folder: string, script: string, expected: string, supervision: Supervision): Promise<void> {
  const shell = { argv: ["/bin/sh", "-c", script, "/bin/sh"] as const, cwd: folder, env: {} };
  const supervisor = await Supervisor.prepare(shell, folder, supervision);
  try {
    const { argv, cwd, env } = supervisor.program;
    const stdio = childStdio("ignore", "pipe", "pipe");
    const child = spawn(argv[0], argv.slice(1), { cwd, env, stdio, timeout: PROBE_TIMEOUT_MS, killSignal: "SIGKILL" });
    const streams = [child.stdout, child.stderr].map((stream) => (stream ? text(stream) : ""));
    const [output, errors] = await Promise.all([...streams, once(child, "close").then(() => "")]);
    if (output !== expected) throw new Error(errors?.trim() || `a trial printed ${JSON.stringify(output)}`);
  } finally {
    supervisor.close();
  }
}

function probeSandbox(folder: string, sandbox: SandboxBackend, isStrict = false): Promise<SandboxBackend> {
  const zones = new PathZones();
  zones.hide(join(folder, "secret"), false);
  zones.set("/dev/null", { access: "write" });
  const confinement = { sandbox, zones, hasNetwork: !isStrict, mayNest: !isStrict, env: {}, gaps: [] };
  return expectOutput(folder, SANDBOX_SCRIPT, "end\n", { gate: probeHandler(), confinement }).then(() => sandbox);
}

const probe = <T>(attempt: Promise<T>, remedy: (error: string) => string): Promise<ProbeResult<T>> =>
  attempt.then(
    (works) => ({ works }),
    (error) => ({ fault: remedy(messageOf(error)) }),
  );

const unsupported = (fault: string, supervisor: MachineSupport["supervisor"] = { fault }): MachineSupport => ({
  supervisor,
  gate: { fault },
  bubblewrap: { fault: REMEDIES.needsGate },
  landlock: { fault: REMEDIES.needsGate },
  landlockAbi: 0,
});

async function inProbeDirectory<T>(parent: string, work: (folder: string) => Promise<T>): Promise<T> {
  const folder = realpathSync(mkdtempSync(join(parent, "trial-")));
  try {
    for (const name of ["secret", "other"]) writeFileSync(join(folder, name), "x\n");
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Level high asks more of bubblewrap than the machine's trial does. */
export const probeStrictSandbox = (parent: string, sandbox: SandboxBackend): Promise<ProbeResult<SandboxBackend>> =>
  inProbeDirectory(parent, (folder) =>
    probe(probeSandbox(folder, sandbox, true), (error) => `${REMEDIES.notStrict} Its trial failed (${error}).`),
  );

/** `parent` is a private folder. */
export async function probeMachine(parent: string): Promise<MachineSupport> {
  if (process.platform !== "linux") return unsupported(REMEDIES.notLinux);
  const abi = await probe(landlockAbi(), (error) => remedyForSupervisor(exists(SUPERVISOR) ? error : undefined));
  if (abi.fault !== undefined) return unsupported(abi.fault);
  return inProbeDirectory(parent, async (folder) => {
    const file = BUBBLEWRAP_PATHS.find(exists);
    const gated = expectOutput(folder, GATE_SCRIPT, "allowed\nend\n", { gate: probeHandler() }).then(
      () => true as const,
    );
    const [gate, bubblewrap, landlock] = await Promise.all([
      probe(gated, remedyForGate),
      file
        ? probe(probeSandbox(folder, { kind: "bubblewrap", file }), remedyForBubblewrap)
        : { fault: REMEDIES.noBubblewrap },
      abi.works >= MIN_LANDLOCK_ABI
        ? probe(probeSandbox(folder, { kind: "landlock" }), String)
        : { fault: REMEDIES.noLandlock },
    ]);
    if (gate.fault !== undefined) return unsupported(gate.fault, { works: true });
    return { supervisor: { works: true }, gate, bubblewrap, landlock, landlockAbi: abi.works };
  });
}
