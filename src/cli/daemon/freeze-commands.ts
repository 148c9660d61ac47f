import { Command } from "commander";
import { print } from "../../common/output.js";
import { printable } from "../../common/text/printable.js";
import type { FreezeState } from "../../gateway/freezer.js";
import { startAndCallDaemon } from "./human-client.js";

export const describeFrozen = ({ by, since, note }: FreezeState): string =>
  printable(
    `All agents are frozen, by ${by} since ${since}${note ? `: "${note}"` : ""}. \`ptygate thaw\` lets them go on.`,
  );

async function freeze({ note }: { note?: string }): Promise<void> {
  print(describeFrozen(await startAndCallDaemon({ op: "freeze", note })));
  print(
    "Their calls are refused and their programs are paused. What runs on another host, on a device, in an upstream server or through sudo keeps running.",
  );
}

async function thaw(): Promise<void> {
  const ended = await startAndCallDaemon({ op: "thaw" });
  print(ended ? "Thawed. Agents and their programs go on." : "Nothing was frozen.");
}

export const freezeCommands = (): Command[] => [
  new Command("freeze")
    .description("stop every agent and its programs at once")
    .option("--note <text>", "a message for the agents")
    .action(freeze),
  new Command("thaw").description("let frozen agents go on").action(thaw),
];
