// The checks and set-up that make a daemon the host's multi-user service.
import { spawnSync } from "node:child_process";
import { chmodSync, chownSync, constants, mkdirSync, mkdtempSync, rmdirSync, statSync } from "node:fs";
import { stat } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { GateError, messageOf } from "../../common/errors.js";
import {
  enableImpersonation,
  mayAccess,
  NOBODY,
  runAsUser,
  type ThreadCredentials,
} from "../../common/impersonation.js";
import { SERVICE_LOCATIONS } from "../../common/locations.js";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { childStdio } from "../../common/process/children.js";
import { findAccount } from "../../identity/accounts.js";
import { type MachineSupport, probeMachine } from "../../sandbox/machine-support.js";
import { NATIVE_DIRECTORY, SUPERVISOR } from "../../sandbox/supervisor/binary.js";

/** As in sandbox/native/credentials.addon.c. */
const NEUTRAL_ID = 65_530;

const cannotServe = (why: string, next: string): GateError =>
  new GateError("bad_config", { what: "The service did not start.", why, next });

function loadCredentials(): ThreadCredentials {
  try {
    return createRequire(import.meta.url)(join(NATIVE_DIRECTORY, `credentials-${process.arch}.node`));
  } catch (error) {
    const why = `Its addon does not load: ${messageOf(error).split("\n")[0]}.`;
    throw cannotServe(why, "It needs Linux with glibc, and a package that was built with a C compiler.");
  }
}

/** A Node that started its children without fork(2) would leave them able to become root again. */
function assertChildrenDropRoot(): void {
  const stdio = childStdio("ignore", "pipe", "ignore");
  const statusOfChild = (): string =>
    spawnSync("/bin/cat", ["/proc/self/status"], { stdio, env: {}, cwd: "/", encoding: "utf8" }).stdout ?? "";
  const isDropped = (status: string): boolean => status.includes(`\nUid:${`\t${NOBODY.uid}`.repeat(4)}\n`);
  if (isDropped(runAsUser(NOBODY, statusOfChild)) && isDropped(statusOfChild())) return;
  throw cannotServe("A test program did not lose root's rights.", "Run it with Node 20, 22 or 24.");
}

function assertOpenToUsers(): void {
  if (runAsUser(NOBODY, () => mayAccess(SUPERVISOR, constants.X_OK))) return;
  throw cannotServe(
    `Ordinary users cannot run the supervisor in ${PACKAGE_ROOT}.`,
    "Install ptygate where all may read it, such as under /usr/local, on Linux 5.8 or later.",
  );
}

/** Anyone may connect to the sockets in it. SO_PEERCRED identifies them. */
function makeRunDirectory(): void {
  const { run } = SERVICE_LOCATIONS;
  mkdirSync(run, { recursive: true });
  if (statSync(run).uid !== 0) throw cannotServe(`${run} is not root's.`, "Remove it.");
  chmodSync(run, 0o755);
}

/** Probes as `nobody`, since root can do more than the users who will need the exec gate and the sandbox. */
export async function probeMachineForService(): Promise<MachineSupport> {
  const directory = mkdtempSync(join(SERVICE_LOCATIONS.run, "trial-"));
  chownSync(directory, NOBODY.uid, NOBODY.gid);
  const machine = await runAsUser(NOBODY, () => probeMachine(directory)).finally(() => rmdirSync(directory));
  // Identifying callers by SO_PEERCRED needs the supervisor.
  if (machine.supervisor.error) throw cannotServe(machine.supervisor.error, "");
  return machine;
}

/** From here on, this process can impersonate the host's users, and starts no program as root. */
export async function becomeService(): Promise<void> {
  if (process.platform !== "linux" || process.geteuid?.() !== 0) {
    throw cannotServe("It runs shells as other users, so it needs root, on Linux.", "Start it with its systemd unit.");
  }
  process.chdir("/");
  process.umask(0o022);
  // Starts the thread pool now, as root: a new thread inherits the ids of the thread that created it.
  await stat("/");
  enableImpersonation(loadCredentials());
  assertChildrenDropRoot();
  assertOpenToUsers();
  makeRunDirectory();
  const conflicting = await findAccount(NEUTRAL_ID);
  if (conflicting) throw cannotServe(`It needs the user id ${NEUTRAL_ID} unused.`, `Give ${conflicting.name} another.`);
}
