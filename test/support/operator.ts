import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PROTOCOL, readReply } from "../../src/daemon/sockets/protocol.js";

/** Sends the CLI's commands straight to a site's human socket, which saves starting the CLI. A refusal rejects. */
export function operatorOf({ gate }) {
  async function call(command) {
    const socket = connect(join(gate, "run/human.sock"));
    socket.write(`${JSON.stringify({ protocol: PROTOCOL, pid: process.pid, ...command })}\n`);
    const [line] = await once(createInterface({ input: socket }), "line").finally(() => socket.destroy());
    return readReply(line);
  }
  const answer =
    (decision) =>
    ({ approval_id, id = approval_id }, more) =>
      call({ op: "answer", id, decision, ...more });
  return { call, approve: answer("approve"), deny: answer("deny"), approvals: () => call({ op: "approvals" }) };
}
