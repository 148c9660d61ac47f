import assert from "node:assert";
import { interleaved, median, ms, percentile, row } from "./figures.js";
import { inThrowawayHome } from "./servers.js";

function besideBare(command, expected, goal, schedule) {
  return inThrowawayHome(async ({ gate, bare }) => {
    const contenders = [await gate(), await bare()].map((call) => async () => {
      const { status, output } = await call("terminal_run", { command });
      assert(status === "done" && output.includes(expected), `${command} gave ${status}: ${output.slice(-200)}`);
    });
    const [ours, floor] = await interleaved(contenders, schedule);
    const figures = (samples) => `${ms(median(samples))} (p99 ${ms(percentile(samples, 0.99))})`;
    row(command, median(ours) / median(floor), goal, "x", `ptygate ${figures(ours)}, bare server ${figures(floor)}`);
  });
}

export const echo = () => besideBare("echo $((40 + 2))", "42", 2, { rounds: 2000, warmUp: 200 });

export const flood = () => besideBare("seq 1 1000000", "999999", 1.25, { rounds: 15, warmUp: 1 });
