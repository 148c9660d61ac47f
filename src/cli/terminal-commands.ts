import { existsSync } from "node:fs";
import { join } from "node:path";
import { Command, Option } from "commander";
import { locationsOf } from "../common/locations.js";
import { print, printJson } from "../common/output.js";
import { ellipsize } from "../common/text/format.js";
import { printable } from "../common/text/printable.js";
import type { DaemonSocket } from "../daemon/sockets/unix-socket.js";
import type { OperatorListing } from "../gateway/human/viewer.js";
import { callDaemon, connectIfDaemonRuns, connectOrStartDaemon, notFoundWithoutDaemon } from "./daemon/human-client.js";

const MAX_CELL_CHARS = 60;

/** Only terminals in tmux outlive a daemon, so only they are a reason to start one. */
const daemonWithTerminals = (): Promise<DaemonSocket | undefined> =>
  existsSync(join(locationsOf(process.env).run, "tmux.sock")) ? connectOrStartDaemon() : connectIfDaemonRuns();

async function daemonFor(terminal: string): Promise<DaemonSocket> {
  const daemon = await daemonWithTerminals();
  if (daemon) return daemon;
  throw notFoundWithoutDaemon(`There is no terminal "${terminal}".`);
}

function keyboardOf({ taken_by, offered_to, detached, watchers }: OperatorListing): string {
  const owner = taken_by ? `human (${taken_by})` : offered_to ? `offered to ${offered_to}` : "agent";
  return [owner, detached && "detached", watchers > 0 && `${watchers} watching`].filter(Boolean).join(", ");
}

const COLUMNS: Readonly<Record<string, (listing: OperatorListing) => string>> = {
  TERMINAL: ({ terminal }) => terminal,
  NAME: ({ name, project }) => (project ? `${name} (${project})` : name),
  WHERE: ({ kind, backend, target }) => backend ?? `${kind} ${target}`,
  STATE: ({ state, exit_code }) => (exit_code === undefined ? state : `${state} ${exit_code}`),
  KEYBOARD: keyboardOf,
  AGENT: ({ principal }) => principal,
  COMMAND: ({ command = "" }) => command,
};

function tableOf(listings: readonly OperatorListing[]): string {
  const columns = Object.entries(COLUMNS).map(([heading, cellOf]) => {
    const cells = [heading, ...listings.map((listing) => ellipsize(printable(cellOf(listing)), MAX_CELL_CHARS))];
    const width = Math.max(...cells.map((cell) => cell.length));
    return cells.map((cell) => cell.padEnd(width));
  });
  const rowAt = (row: number): string => columns.map((cells) => cells[row]).join("  ");
  return Array.from({ length: listings.length + 1 }, (_, row) => rowAt(row).trimEnd()).join("\n");
}

async function list({ json }: { json?: boolean }): Promise<void> {
  const daemon = await daemonWithTerminals();
  const listings = daemon ? await callDaemon(daemon, { op: "ls" }) : [];
  if (json) return printJson(listings);
  print(listings.length > 0 ? tableOf(listings) : "There are no terminals.");
  for (const { terminal, taken_by, watchers, state } of listings) {
    if (taken_by && watchers === 0 && state !== "exited")
      print(`The agent is locked out of ${terminal}, and nobody is attached: ptygate attach --give-back ${terminal}`);
  }
}

async function kill(id: string): Promise<void> {
  const { terminal, name, state, target } = await callDaemon(await daemonFor(id), { op: "kill", id });
  const which = `terminal ${terminal} (${name})`;
  const isUnreachable = state === "disconnected" && target !== undefined;
  const forgotten = `Forgot ${which}. Its connection is down, so its shell on ${target} is still running.`;
  print(printable(isUnreachable ? forgotten : `Ended ${which}.`));
}

async function attach(id: string, flags: { take?: boolean; watch?: boolean; giveBack?: boolean }): Promise<void> {
  if (flags.giveBack) {
    const { terminal, holder } = await callDaemon(await daemonFor(id), { op: "give-back", id });
    return print(`The agent has the keyboard of ${terminal}${holder === "human" ? " again" : " already"}.`);
  }
  const { attachTo } = await import("./attach/attach.js");
  await attachTo(await daemonFor(id), id, flags.watch ? "watch" : flags.take ? "take" : "beside");
}

export const terminalCommands = (): Command[] => [
  new Command("ls").description("list every agent's terminals").option("--json", "print JSON").action(list),
  new Command("attach")
    .description("watch a terminal, type beside the agent, or take its keyboard")
    .argument("<terminal>", "its id or name")
    .addOption(new Option("--take", "start with the keyboard taken from the agent").conflicts(["watch", "giveBack"]))
    .addOption(new Option("--watch", "only watch: no key reaches the terminal").conflicts("giveBack"))
    .option("--give-back", "hand the keyboard back to the agent, without attaching")
    .action(attach),
  new Command("kill")
    .description("end a terminal and what runs in it")
    .argument("<terminal>", "its id or name")
    .action(kill),
];
