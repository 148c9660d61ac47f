import { constants, statSync } from "node:fs";
import { join } from "node:path";
import { GateError } from "../../common/errors.js";
import { mayAccess } from "../../common/impersonation.js";

export function isUsable(path: string, kind: "isFile" | "isDirectory"): boolean {
  try {
    return mayAccess(path, constants.X_OK) && statSync(path)[kind]();
  } catch {
    return false;
  }
}

const PACKAGES = { tmux: "tmux 3.2 or later", ssh: "the OpenSSH client (openssh-client on Debian)" };

/** These programs run outside the gate, so `folders` must be ones that the agent cannot write. */
export function findProgram(name: keyof typeof PACKAGES, folders: readonly string[]): string {
  const found = folders.map((folder) => join(folder, name)).find((file) => isUsable(file, "isFile"));
  if (found) return found;
  throw new GateError("unavailable", {
    fault: "missing_program",
    what: "No terminal was opened.",
    why: `${name} is not installed, or only where an agent can write.`,
    next: `Ask the user to install ${PACKAGES[name]}.`,
  });
}
