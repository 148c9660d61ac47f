import { callDaemon } from "../../src/cli/daemon/human-client.js";
import { tryConnect } from "../../src/daemon/sockets/unix-socket.js";

/** Sends one command to the human socket in `runDirectory`, as the CLI would, without the cost of starting the CLI. */
export const humanSocketIn = (runDirectory) => async (op, fields) =>
  callDaemon(await tryConnect({ run: runDirectory }, "human"), { op, ...fields });
