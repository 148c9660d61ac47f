import { setTimeout as sleep } from "node:timers/promises";
import { readRecordedOutput } from "../../audit/recording/read-recording.js";
import { ReplayFilter } from "../../audit/recording/replay-filter.js";
import { writeStdout } from "../../common/output.js";

const MAX_PAUSE_SECONDS = 2;
const EXIT_SIGNALS = ["SIGINT", "SIGTERM"] as const;

export async function replay(file: string, speed: number): Promise<void> {
  const filter = new ReplayFilter();
  // Ctrl+C in the middle of a full-screen program must not leave the terminal on the alternate screen.
  const restoreAndExit = (signal: NodeJS.Signals): void => {
    process.stdout.write(filter.end(), () => process.kill(process.pid, signal));
  };
  for (const signal of EXIT_SIGNALS) process.once(signal, restoreAndExit);
  try {
    let lastSeconds = 0;
    for await (const { atSeconds, text } of readRecordedOutput(file)) {
      const pauseMs = (Math.min(atSeconds - lastSeconds, MAX_PAUSE_SECONDS) * 1000) / speed;
      lastSeconds = atSeconds;
      if (process.stdout.isTTY && pauseMs >= 1) await sleep(pauseMs);
      await writeStdout(filter.write(text));
    }
  } finally {
    process.stdout.write(filter.end());
    for (const signal of EXIT_SIGNALS) process.off(signal, restoreAndExit);
  }
}
