import { Command } from "commander";
import { commandOf, flagsOf, policyInputsOf, withPolicyOptions } from "./options.js";
import { runCheck } from "./policy-check.js";
import { runExplain } from "./policy-explain.js";
import { runInit } from "./policy-init.js";
import { runShow } from "./policy-show.js";
import { runSimulate } from "./policy-simulate.js";
import { runTrust } from "./policy-trust.js";
import { inputsInForce } from "./served-policy.js";

export function policyCommand(): Command {
  const policy = withPolicyOptions(new Command("policy")).description("check, explain and manage the policy");
  const subcommand = (name: string, description: string): Command =>
    withPolicyOptions(policy.command(name)).description(description);
  const listing = (name: string, description: string): Command =>
    subcommand(name, description).option("--json", "print one JSON value");

  listing("check", "find the faults in all layers, or in one file")
    .argument("[file]")
    .action(async (file, options, command) => runCheck(await inputsInForce(command), file, options));
  listing("explain", "show how a command is understood and judged, without running it")
    .usage("[options] -- <command...>")
    .argument("<command...>", "shell text as one argument, or a program and its arguments")
    .option("--name <name>", "the caller, for rules on `principal` (default: the workspace)")
    .option("--host <host>", "judge it in an SSH terminal on [USER@]HOST[:PORT]")
    .option("--device <path>", "judge it as typed on this serial device")
    .action(async (words, options, command) =>
      runExplain(await inputsInForce(command), commandOf(words), { ...options, name: flagsOf(command).name }),
    );
  listing("show", "print the merged policy, and where each part comes from").action(async (options, command) =>
    runShow(await inputsInForce(command), options),
  );
  subcommand("init", "write a policy file to start from")
    .option("--project", "in the workspace's .ptygate folder, in place of your own")
    .action((options, command) => runInit(policyInputsOf(command), options));
  listing("trust", "accept the project layer as it stands, with all that it loosens")
    .option("-y, --yes", "do not ask first; without a keyboard it never does")
    .action(async (options, command) => runTrust(await inputsInForce(command), options));
  listing("simulate", "list the verdicts that --policy or --level would change")
    .argument("[source]", "an audit log, or a bash, zsh or fish history (default: your audit log)")
    .action(async (source, options, command) => runSimulate(await inputsInForce(command), source, options));
  return policy;
}
