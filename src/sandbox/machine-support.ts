import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { messageOf } from "../common/errors.js";
import { exists } from "../common/impersonation.js";
import { childStdio } from "../common/process/children.js";
import type { Confinement, SandboxBackend } from "./confinement.js";
import { REMEDIES, remedyForBubblewrap, remedyForGate, remedyForNetwork, remedyForSupervisor } from "./remedies.js";
import { landlockAbi, SUPERVISOR } from "./supervisor/binary.js";
import { type ExecHandler, Supervisor } from "./supervisor/supervisor.js";
import { PathZones } from "./zones.js";

/** Either the feature works on this machine, or `error` says why not and how to fix it. */
export type ProbeResult<T> =
  { readonly works: T; readonly error?: undefined } | { readonly works?: undefined; readonly error: string };

/** What this machine can enforce, found by running each feature. */
export interface MachineSupport {
  /** The supervisor runs, and can act as a subreaper. */
  readonly supervisor: ProbeResult<true>;
  readonly gate: ProbeResult<true>;
  readonly bubblewrap: ProbeResult<SandboxBackend>;
  readonly landlock: ProbeResult<SandboxBackend>;
  readonly landlockAbi: number;
}

/** PATH is not searched, since it often includes directories that an agent can write. */
const BUBBLEWRAP_PATHS = ["/usr/bin/bwrap", "/usr/local/bin/bwrap", "/bin/bwrap", "/run/current-system/sw/bin/bwrap"];

/** Before this ABI, Landlock lets a program truncate any file. */
const MIN_LANDLOCK_ABI = 3;
const PROBE_TIMEOUT_MS = 10_000;

const GATE_SCRIPT = '"$0" -c "echo allowed"; "$0" -c "echo refused"; echo end';
const SANDBOX_SCRIPT = 'read -r line < secret && echo read; echo x >> other && echo wrote; "$0" -c "echo end"';

/** Runs `script` in `cwd` under a gate that allows only its first exec, and throws unless it prints `expected`. */
async function expectOutput(cwd: string, script: string, expected: string, confinement?: Confinement): Promise<true> {
  let count = 0;
  const gate: ExecHandler = { decide: (exec) => exec.answer(++count === 1), refusedUninspectable() {} };
  const shell = { argv: ["/bin/sh", "-c", script, "/bin/sh"] as const, cwd, env: {} };
  const supervisor = await Supervisor.prepare(shell, cwd, { gate, confinement });
  try {
    const { argv, ...options } = supervisor.program;
    const stdio = childStdio("ignore", "pipe", "pipe");
    const child = spawn(argv[0], argv.slice(1), {
      ...options,
      stdio,
      timeout: PROBE_TIMEOUT_MS,
      killSignal: "SIGKILL",
    });
    const streams = [child.stdout, child.stderr].map((stream) => (stream ? text(stream) : ""));
    const [output, errors] = await Promise.all([...streams, once(child, "close").then(() => "")]);
    if (output === expected) return true;
    throw new Error(errors?.trim() || `a self-test printed ${JSON.stringify(output)}`);
  } finally {
    supervisor.close();
  }
}

function expectConfined(directory: string, sandbox: SandboxBackend, mode: "open" | "gated" | "strict"): Promise<true> {
  const zones = new PathZones();
  zones.hide(join(directory, "secret"), false);
  zones.set("/dev/null", { access: "write" });
  const hasNetwork = mode === "open" || sandbox.kind === "landlock";
  const network = { hasNetwork, isNetworkGated: mode === "gated" };
  const confinement = { sandbox, zones, ...network, mayNest: mode !== "strict", env: {}, gaps: [] };
  return expectOutput(directory, SANDBOX_SCRIPT, "end\n", confinement);
}

/** A supervisor starts nothing unless it has set up the network gate, and found its own listener there. */
const probeSandbox = (directory: string, sandbox: SandboxBackend): Promise<SandboxBackend> =>
  expectConfined(directory, sandbox, "gated").then(
    () => sandbox,
    async (error) => {
      await expectConfined(directory, sandbox, "open");
      return { ...sandbox, networkError: remedyForNetwork(messageOf(error)) };
    },
  );

const probe = <T>(attempt: Promise<T>, remedy: (error: string) => string): Promise<ProbeResult<T>> =>
  attempt.then(
    (works) => ({ works }),
    (error) => ({ error: remedy(messageOf(error)) }),
  );

const unsupported = (error: string, supervisor: MachineSupport["supervisor"] = { error }): MachineSupport => ({
  supervisor,
  gate: { error },
  bubblewrap: { error: REMEDIES.needsGate },
  landlock: { error: REMEDIES.needsGate },
  landlockAbi: 0,
});

async function inProbeDirectory<T>(parent: string, work: (directory: string) => Promise<T>): Promise<T> {
  const directory = realpathSync(mkdtempSync(join(parent, "trial-")));
  try {
    for (const name of ["secret", "other"]) writeFileSync(join(directory, name), "x\n");
    return await work(directory);
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/** Level high needs bubblewrap features that `probeMachine` does not test. */
export const probeStrictSandbox = (parent: string, sandbox: SandboxBackend): Promise<ProbeResult<true>> =>
  inProbeDirectory(parent, (directory) =>
    probe(
      expectConfined(directory, sandbox, "strict"),
      (error) => `${REMEDIES.notStrict} Its self-test failed (${error}).`,
    ),
  );

/** `parent` must be a private directory. */
export async function probeMachine(parent: string): Promise<MachineSupport> {
  if (process.platform !== "linux") return unsupported(REMEDIES.notLinux);
  const abi = await probe(landlockAbi(), (error) => remedyForSupervisor(exists(SUPERVISOR) ? error : undefined));
  if (abi.error !== undefined) return unsupported(abi.error);
  return inProbeDirectory(parent, async (directory) => {
    const file = BUBBLEWRAP_PATHS.find(exists);
    const [gate, bubblewrap, landlock] = await Promise.all([
      probe(expectOutput(directory, GATE_SCRIPT, "allowed\nend\n"), remedyForGate),
      file
        ? probe(probeSandbox(directory, { kind: "bubblewrap", file }), remedyForBubblewrap)
        : { error: REMEDIES.noBubblewrap },
      abi.works >= MIN_LANDLOCK_ABI
        ? probe(probeSandbox(directory, { kind: "landlock" }), String)
        : { error: REMEDIES.noLandlock },
    ]);
    if (gate.error !== undefined) return unsupported(gate.error, { works: true });
    return { supervisor: { works: true }, gate, bubblewrap, landlock, landlockAbi: abi.works };
  });
}
