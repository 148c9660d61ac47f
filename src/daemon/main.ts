// What a relay starts in the background. Its one line on stdout says whether a daemon now listens.
import { refuseDebugger } from "../common/debugger.js";
import { locationsOf } from "../common/locations.js";
import { startDaemon } from "./daemon.js";
import { startFailure } from "./launch.js";
import { errorLine, replyLine } from "./protocol.js";

/** The starter may be gone by now, and the daemon goes on without it. */
const report = (line: string): Promise<unknown> =>
  new Promise((resolve) => process.stdout.on("error", resolve).write(line, resolve));

refuseDebugger();

try {
  const daemon = await startDaemon(locationsOf(process.env), { leavesWhenIdle: true });
  await report(replyLine(true));
  await daemon?.stopped;
  process.exit(0);
} catch (error) {
  await report(errorLine(startFailure(error, locationsOf(process.env))));
  process.exit(1);
}
