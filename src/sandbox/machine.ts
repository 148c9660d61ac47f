import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { exists } from "../common/acting.js";
import { childStdio } from "../common/children.js";
import { messageOf } from "../common/errors.js";
import { landlockAbi, SUPERVISOR } from "./binary.js";
import type { Sandbox } from "./confinement.js";
import { REMEDIES, remedyForBubblewrap, remedyForGate, remedyForSupervisor } from "./remedies.js";
import { type ExecGate, type Supervision, Supervisor } from "./supervisor.js";
import { Zones } from "./zones.js";

/** A layer that works here, or why it does not and how to mend that. */
export type Trial<T> =
  { readonly works: T; readonly fault?: undefined } | { readonly works?: undefined; readonly fault: string };

/** What this machine can enforce, each layer tried for real. */
export interface Machine {
  /** The supervisor runs, and can keep a process tree together. */
  readonly supervisor: Trial<true>;
  readonly gate: Trial<true>;
  readonly bubblewrap: Trial<Sandbox>;
  readonly landlock: Trial<Sandbox>;
  readonly landlockAbi: number;
}

/** Not the PATH, which often leads through folders that an agent can write. */
const BUBBLEWRAPS = ["/usr/bin", "/usr/local/bin", "/bin", "/run/current-system/sw/bin"].map(
  (folder) => `${folder}/bwrap`,
);

/** Before this version, Landlock lets a program empty any file. */
const LANDLOCK_ABI = 3;
const TRIAL_MS = 10_000;

/** Lets the first program start and refuses the second. */
function trialGate(): ExecGate {
  let starts = 0;
  return { decide: (start) => start.answer(++starts === 1), refusedUnseen() {} };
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
    const child = spawn(argv[0], argv.slice(1), { cwd, env, stdio, timeout: TRIAL_MS, killSignal: "SIGKILL" });
    const streams = [child.stdout, child.stderr].map((stream) => (stream ? text(stream) : ""));
    const [output, errors] = await Promise.all([...streams, once(child, "close").then(() => "")]);
    if (output !== expected) throw new Error(errors?.trim() || `a trial printed ${JSON.stringify(output)}`);
  } finally {
    supervisor.close();
  }
}

function trySandbox(folder: string, sandbox: Sandbox, isStrict = false): Promise<Sandbox> {
  const zones = new Zones();
  zones.hide(join(folder, "secret"), false);
  zones.set("/dev/null", { access: "write" });
  const confinement = { sandbox, zones, hasNetwork: !isStrict, mayNest: !isStrict, env: {}, gaps: [] };
  return expectOutput(folder, SANDBOX_SCRIPT, "end\n", { gate: trialGate(), confinement }).then(() => sandbox);
}

const trial = <T>(attempt: Promise<T>, remedy: (error: string) => string): Promise<Trial<T>> =>
  attempt.then(
    (works) => ({ works }),
    (error) => ({ fault: remedy(messageOf(error)) }),
  );

const without = (fault: string, supervisor: Machine["supervisor"] = { fault }): Machine => ({
  supervisor,
  gate: { fault },
  bubblewrap: { fault: REMEDIES.needsGate },
  landlock: { fault: REMEDIES.needsGate },
  landlockAbi: 0,
});

async function inTrialFolder<T>(parent: string, work: (folder: string) => Promise<T>): Promise<T> {
  const folder = realpathSync(mkdtempSync(join(parent, "trial-")));
  try {
    for (const name of ["secret", "other"]) writeFileSync(join(folder, name), "x\n");
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Level high asks more of bubblewrap than the machine's trial does. */
export const tryStrictSandbox = (parent: string, sandbox: Sandbox): Promise<Trial<Sandbox>> =>
  inTrialFolder(parent, (folder) =>
    trial(trySandbox(folder, sandbox, true), (error) => `${REMEDIES.notStrict} Its trial failed (${error}).`),
  );

/** `parent` is a private folder. */
export async function tryMachine(parent: string): Promise<Machine> {
  if (process.platform !== "linux") return without(REMEDIES.notLinux);
  const abi = await trial(landlockAbi(), (error) => remedyForSupervisor(exists(SUPERVISOR) ? error : undefined));
  if (abi.fault !== undefined) return without(abi.fault);
  return inTrialFolder(parent, async (folder) => {
    const file = BUBBLEWRAPS.find(exists);
    const gated = expectOutput(folder, GATE_SCRIPT, "allowed\nend\n", { gate: trialGate() }).then(() => true as const);
    const [gate, bubblewrap, landlock] = await Promise.all([
      trial(gated, remedyForGate),
      file
        ? trial(trySandbox(folder, { kind: "bubblewrap", file }), remedyForBubblewrap)
        : { fault: REMEDIES.noBubblewrap },
      abi.works >= LANDLOCK_ABI
        ? trial(trySandbox(folder, { kind: "landlock" }), String)
        : { fault: REMEDIES.noLandlock },
    ]);
    if (gate.fault !== undefined) return without(gate.fault, { works: true });
    return { supervisor: { works: true }, gate, bubblewrap, landlock, landlockAbi: abi.works };
  });
}
