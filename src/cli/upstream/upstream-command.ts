import { Command } from "commander";
import { policyInputsOf, withPolicyOptions } from "../options.js";
import { runImport } from "./import-servers.js";
import { runList, runUpstreamTrust } from "./review-pins.js";

export function upstreamCommand(): Command {
  const upstream = withPolicyOptions(new Command("upstream")).description("the MCP servers behind the gate");
  const subcommand = (name: string, description: string): Command =>
    withPolicyOptions(upstream.command(name)).description(description).option("--json", "print one JSON value");

  subcommand("list", "show each server, its last error and its withheld tools").action((options, command) =>
    runList(policyInputsOf(command), options),
  );
  subcommand("trust", "show how a server's tools have changed, and accept that")
    .argument("<name>")
    .option("-y, --yes", "do not ask first; without a keyboard it never does")
    .action((name, options, command) => runUpstreamTrust(policyInputsOf(command), name, options));
  subcommand("import", "add the servers of a client's configuration file to your policy")
    .argument("<file>", "a file with mcpServers, servers or mcp_servers")
    .option("--dry-run", "only show what would be written")
    .action((file, options, command) => runImport(policyInputsOf(command), file, options));
  return upstream;
}
