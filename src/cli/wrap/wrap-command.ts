import { Command } from "commander";
import { inheritedFlags, withPolicyOptions } from "../options.js";
import { wrap } from "./wrap.js";

export const wrapCommand = (): Command =>
  withPolicyOptions(new Command("wrap"))
    .description("run a whole agent behind the gate, on this terminal or these pipes, and exit with its code")
    .argument("<command...>", "a program and its arguments")
    .option("--name <name>", "who the agent is, for limits, grants and the log (default: the workspace)")
    .option("--profile <name>", "what the agent needs for itself (default: chosen by the program's name)")
    .passThroughOptions()
    .action((argv: string[], _options, command: Command) => wrap({ flags: inheritedFlags(command), argv }));
