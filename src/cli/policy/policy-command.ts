import { Command } from "commander";
import { commandFromWords, inheritedFlags, policyInputsOf, withPolicyOptions } from "../options.js";
import { effectivePolicyInputs } from "./effective-inputs.js";
import { explainAccess } from "./explain-access.js";
import { runCheck } from "./run-check.js";
import { runExplain } from "./run-explain.js";
import { runInit } from "./run-init.js";
import { runShow } from "./run-show.js";
import { runSimulate } from "./run-simulate.js";
import { runTrust } from "./run-trust.js";

export function policyCommand(): Command {
  const policy = withPolicyOptions(new Command("policy")).description("check, explain and manage the policy");
  const subcommand = (name: string, description: string): Command =>
    withPolicyOptions(policy.command(name)).description(description);
  const listing = (name: string, description: string): Command =>
    subcommand(name, description).option("--json", "print one JSON value");

  listing("check", "find the errors in all layers, or in one file")
    .argument("[file]")
    .action(async (file, options, command) => runCheck(await effectivePolicyInputs(command), file, options));
  listing("explain", "show how a command or a connection is judged, without running it")
    .usage("[options] -- <command...>")
    .argument("[command...]", "shell text as one argument, or a program and its arguments")
    .option("--name <name>", "the caller, for rules on `principal` (default: the workspace)")
    .option("--host <host>", "judge it in an SSH terminal on [USER@]HOST[:PORT]")
    .option("--device <path>", "judge it as typed on this serial device")
    .option("--connect <destination>", "judge a connection to HOST:PORT in place of a command")
    .option("--credential <name>", "judge the use of ssh, sign or a token in place of a command")
    .option("--program <name>", "the program that connects or uses it; the words after -- are its arguments")
    .action(async (words, flags, command) => {
      const isAccess = (flags.connect ?? flags.credential ?? flags.program) !== undefined;
      if (!isAccess && words.length === 0) command.error("error: missing required argument 'command'");
      const inputs = await effectivePolicyInputs(command);
      const options = { ...flags, name: inheritedFlags(command).name };
      if (isAccess) await explainAccess(inputs, words, options);
      else runExplain(inputs, commandFromWords(words), options);
    });
  listing("show", "print the merged policy, and where each part comes from").action(async (options, command) =>
    runShow(await effectivePolicyInputs(command), options),
  );
  subcommand("init", "write a policy file to start from")
    .option("--project", "in the workspace's .ptygate folder, in place of your own")
    .action((options, command) => runInit(policyInputsOf(command), options));
  listing("trust", "accept the project layer as it stands, with all that it loosens")
    .option("-y, --yes", "do not ask first; without a keyboard it never does")
    .action(async (options, command) => runTrust(await effectivePolicyInputs(command), options));
  listing("simulate", "list the verdicts that --policy or --level would change")
    .argument("[source]", "an audit log, or a bash, zsh or fish history (default: your audit log)")
    .action(async (source, options, command) => runSimulate(await effectivePolicyInputs(command), source, options));
  return policy;
}
