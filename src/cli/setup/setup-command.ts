import { Command } from "commander";
import { inheritedFlags, withPolicyOptions } from "../options.js";
import { CLIENT_NAMES, clientName } from "./client-names.js";
import type { SetupAction } from "./run-setup.js";

export const setupCommand = (): Command =>
  withPolicyOptions(new Command("setup"))
    .description("add ptygate to an MCP client in place of the client's own shell, or print the settings for that")
    .argument("<client>", `one of: ${CLIENT_NAMES.join(", ")}`)
    .option("--toolset <name>", "the tools to serve (default: core)")
    .option("--name <name>", "who the agent is (default: the workspace)")
    .option("--write", "edit the client's files and show the diff, keeping all else that is there")
    .option("--remove", "take back what --write did")
    .action(async (name: string, action: SetupAction, command: Command) => {
      const { runSetup } = await import("./run-setup.js");
      await runSetup(clientName(name), inheritedFlags(command), action);
    });
