import { Command } from "commander";
import { EXIT_BAD_USAGE } from "../common/exit-codes.js";
import { VERSION } from "../common/package-info.js";
import { approvalCommands } from "./approval/approval-commands.js";
import { secretCommand } from "./approval/secret-command.js";
import { auditCommand } from "./audit/audit-command.js";
import { consoleCommand } from "./console-command.js";
import { daemonCommands } from "./daemon/daemon-commands.js";
import { doctorCommand } from "./doctor/doctor-command.js";
import { inheritedFlags, withPolicyOptions } from "./options.js";
import { policyCommand } from "./policy/policy-command.js";
import { runCommand } from "./run/run-command.js";
import { setupCommand } from "./setup/setup-command.js";
import { terminalCommands } from "./terminal-commands.js";
import { changesCommand } from "./undo/changes-command.js";
import { undoCommand } from "./undo/undo-command.js";
import { upstreamCommand } from "./upstream/upstream-command.js";
import { welcome } from "./welcome.js";
import { wrapCommand } from "./wrap/wrap-command.js";

/** Commander exits with 1 on bad usage, which here means a failed check. */
function exitAsDocumented(command: Command): Command {
  for (const subcommand of command.commands) exitAsDocumented(subcommand);
  return command
    .showHelpAfterError("Add --help to see the usage.")
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT_BAD_USAGE));
}

export function program(): Command {
  const root = withPolicyOptions(new Command("ptygate"))
    .description(
      "Real terminals for AI agents, behind a policy gate.\n" +
        "With no command it serves MCP on stdio. At a keyboard it shows how to add it to a client, then takes answers.",
    )
    .option("--toolset <name>", "the tools to serve (default: core)")
    .option("--name <name>", "who the agent is, for limits, grants and the log (default: the workspace)")
    .version(VERSION)
    .enablePositionalOptions()
    .helpCommand(true)
    .allowExcessArguments()
    .action((_options, command: Command) => {
      const [unknown] = command.args;
      return unknown === undefined
        ? welcome(inheritedFlags(command))
        : command.error(`error: unknown command '${unknown}'`);
    });
  const commands = [
    setupCommand(),
    wrapCommand(),
    runCommand(),
    ...approvalCommands(),
    secretCommand(),
    ...terminalCommands(),
    changesCommand(),
    undoCommand(),
    policyCommand(),
    upstreamCommand(),
    auditCommand(),
    ...daemonCommands(),
  ];
  for (const command of [...commands, consoleCommand(), doctorCommand()]) root.addCommand(command);
  return exitAsDocumented(root);
}
