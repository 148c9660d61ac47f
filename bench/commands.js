import assert from "node:assert";
import { interleaved, median, ms, percentile, row } from "./figures.js";
import { peersIn } from "./peers.js";
import { inThrowawayHome } from "./servers.js";

const figures = (samples) => `${ms(median(samples))} (p99 ${ms(percentile(samples, 0.99))})`;

const timing = (run, command, expected) => async () => {
  const result = await run(command);
  const text = typeof result === "string" ? result : (result.output ?? result.stdout);
  assert(text.match(expected), `${command} gave: ${text.slice(-200)}`);
};

/** `sizes` are the usual work and ten times that, each with a name, a command, and what its output must contain. */
function compared({ sizes, goal, schedule, peerSchedule, peersShow }) {
  return inThrowawayHome(async (home) => {
    const [gate, bare] = [await home.gate(), await home.bare()].map(
      (call) => (command) => call("terminal_run", { command }),
    );
    for (const [work, command, expected, rounds = schedule.rounds] of sizes) {
      const contenders = [gate, bare].map((run) => timing(run, command, expected));
      const [ours, floor] = await interleaved(contenders, { ...schedule, rounds });
      row(work, median(ours) / median(floor), goal, "x", `ptygate ${figures(ours)}, bare server ${figures(floor)}`);
    }
    // Timed apart from the bare server, since a peer's background work would spoil its figure.
    const [[, command, expected]] = sizes;
    for (const [name, peer] of Object.entries(await peersIn(home))) {
      const contenders = [timing(gate, command, expected), timing(peer, command, peersShow ?? expected)];
      const [ours, theirs] = await interleaved(contenders, peerSchedule);
      row(`  beside ${name}`, median(ours) / median(theirs), 1, "x", `ptygate ${figures(ours)}, it ${figures(theirs)}`);
    }
  });
}

export const echo = () =>
  compared({
    sizes: [
      ["echo in an open shell", "echo $((40 + 2))", "42"],
      ["  ten times as long", `echo${" $((40 + 2))".repeat(10)}`, "42 42"],
    ],
    goal: 2,
    schedule: { rounds: 2000, warmUp: 500 },
    peerSchedule: { rounds: 200, warmUp: 20 },
  });

export const flood = () =>
  compared({
    sizes: [
      ["seq 1 1000000", "seq 1 1000000", "999999"],
      ["  ten times as many", "seq 1 10000000", "9999999", 3],
    ],
    goal: 1.25,
    schedule: { rounds: 15, warmUp: 1 },
    peerSchedule: { rounds: 7, warmUp: 1 },
    // One gives only the first lines, as JSON text, and the other only the last.
    peersShow: /\d{2}0(\n|\\n)/,
  });
