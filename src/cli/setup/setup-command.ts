import { Command } from "commander";
import { inheritedFlags, withPolicyOptions } from "../options.js";
import { CLIENT_NAMES, clientNamed } from "./mcp-clients.js";

export const setupCommand = (): Command =>
  withPolicyOptions(new Command("setup"))
    .description("print or write the configuration that adds ptygate to an MCP client")
    .argument("<client>", `one of: ${CLIENT_NAMES}`)
    .option("--toolset <name>", "the tools to serve (default: core)")
    .option("--name <name>", "who the agent is (default: the workspace)")
    .option("--write", "put it in the client's file, keeping all else that is there")
    .action(async (name: string, { write }: { write?: boolean }, command: Command) => {
      const { runSetup } = await import("./run-setup.js");
      await runSetup(clientNamed(name), inheritedFlags(command), write);
    });
