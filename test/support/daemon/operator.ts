import { join } from "node:path";
import { callDaemon } from "../../../src/cli/daemon/human-client.js";
import { tryConnect } from "../../../src/daemon/sockets/unix-socket.js";

/** Sends one command to the human socket in `runDirectory`, as the CLI would, without the cost of starting the CLI. */
export const humanSocketIn = (runDirectory) => async (op, fields) =>
  callDaemon(await tryConnect({ run: runDirectory }, "human"), { op, ...fields });

/** The human who answers a site's requests. A command that the daemon refuses rejects. */
export function operatorOf({ gate }) {
  const send = humanSocketIn(join(gate, "run"));
  const answer =
    (decision) =>
    ({ approval_id, id = approval_id }, more) =>
      send("answer", { id, decision, ...more });
  return {
    call: (command) => send(command.op, command),
    approve: answer("approve"),
    deny: answer("deny"),
    approvals: () => send("approvals"),
  };
}
