// ssh and tmux run outside the gate, so the agent must have had no hand in them, nor in what ssh is told to do.
import { GateError } from "../common/errors.js";
import { visible } from "../common/visible.js";
import { installed } from "../terminal/backends/installed.js";
import { configSourcesOf } from "../terminal/backends/ssh-config.js";
import type { Client } from "./client.js";
import { type Confiner, canChange } from "./confiner.js";

export function assertOutOfReach(program: "ssh" | "tmux", client: Client, confiner: Confiner): void {
  const what = "No terminal was opened.";
  const setting = confiner.settingFor(client);
  const file = installed(program, confiner.trustedFolders(client, setting));
  if (canChange(client, setting, file)) {
    throw new GateError("unavailable", {
      fault: "missing_program",
      what,
      why: `${visible(file)} leads to where an agent can write, and it would run outside the gate.`,
      next: `Ask the user to remove that link, or to install ${program} elsewhere.`,
    });
  }
  // With no exec gate, a line in the configuration gives the agent no more than a script does.
  if (program !== "ssh" || !setting.isGated) return;
  for (const path of configSourcesOf({
    env: client.env,
    home: client.home,
    config: client.policy.settings.ssh.config,
  })) {
    if (!canChange(client, setting, path)) continue;
    throw new GateError("bad_config", {
      fault: "ssh_connect",
      what,
      why: `ssh takes configuration from ${visible(path)}, which an agent can write, and would run its commands outside the gate.`,
      next: "Ask the user to move it, or to name a file without that Include in the policy's ssh.config.",
    });
  }
}
