// The entry point of a daemon that a client starts in the background. Its one line on stdout says if a daemon listens.

import { locationsOf } from "../common/locations.js";
import { disableDebuggerSignal } from "../common/process/debugger.js";
import { startFailure } from "./client/launch.js";
import { startDaemon } from "./daemon.js";
import { errorLine, replyLine } from "./sockets/protocol.js";

/** Ignores write errors: the daemon keeps running if the client that started it has exited. */
const report = (line: string): Promise<unknown> =>
  new Promise((resolve) => process.stdout.on("error", resolve).write(line, resolve));

disableDebuggerSignal();

try {
  const daemon = await startDaemon(locationsOf(process.env), { exitsWhenIdle: true });
  await report(replyLine(true));
  await daemon?.stopped;
  process.exit(0);
} catch (error) {
  await report(errorLine(startFailure(error, locationsOf(process.env))));
  process.exit(1);
}
