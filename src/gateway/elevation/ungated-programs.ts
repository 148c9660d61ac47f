// ssh and tmux run outside the gate, so the agent must not be able to change them, nor ssh's configuration.
import { GateError } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import { findProgram } from "../../terminal/backends/find-program.js";
import { configSourcesOf } from "../../terminal/backends/ssh/ssh-config.js";
import type { Client } from "../client.js";
import { agentCanChange, type Confiner } from "./confiner.js";

export function assertAgentCannotChange(program: "ssh" | "tmux", client: Client, confiner: Confiner): void {
  const what = "No terminal was opened.";
  const profile = confiner.profileFor(client);
  const file = findProgram(program, confiner.trustedDirectories(client, profile));
  if (agentCanChange(client, profile, file)) {
    throw new GateError("unavailable", {
      fault: "missing_program",
      what,
      why: `${printable(file)} leads to where an agent can write, and it would run outside the gate.`,
      next: `Ask the user to remove that symlink, or to install ${program} elsewhere.`,
    });
  }
  // With no exec gate, a line in the configuration gives the agent no more than a script does.
  if (program !== "ssh" || !profile.isGated) return;
  const { env, home, policy } = client;
  for (const path of configSourcesOf({ env, home, config: policy.settings.ssh.config })) {
    if (!agentCanChange(client, profile, path)) continue;
    throw new GateError("bad_config", {
      fault: "ssh_connect",
      what,
      why: `ssh takes configuration from ${printable(path)}, which an agent can write, and would run its commands outside the gate.`,
      next: "Ask the user to move it, or to name a file without that Include in the policy's ssh.config.",
    });
  }
}
