import type { Socket } from "node:net";
import { z } from "zod";
import { tryOrUndefined } from "../../common/errors.js";
import { onLines } from "../../common/line-reader.js";
import type { Client } from "../../gateway/client.js";
import type { Gateway } from "../../gateway/gateway.js";
import type { WrapEvent, WrapExit, WrapRequest, WrapStart } from "../../gateway/wrap/protocol.js";
import { replyLine } from "./protocol.js";

export const wrapRequestSchema: z.ZodType<WrapRequest> = z.object({
  argv: z.array(z.string()).min(1),
  cwd: z.string().startsWith("/"),
  profile: z.string().optional(),
  isForeground: z.boolean(),
});

const exitSchema: z.ZodType<WrapExit> = z.object({ exitCode: z.int().optional() });

/** Serves `ptygate wrap` after its hello. Resolves once its client is no longer needed, and throws if nothing started. */
export async function serveWrap(
  socket: Socket,
  gateway: Gateway,
  client: Client,
  request: WrapRequest,
  welcome: (start: WrapStart) => void,
): Promise<void> {
  let early: WrapEvent[] | undefined = [];
  const send = (event: WrapEvent): void => {
    if (early) early.push(event);
    else if (socket.writable) socket.write(replyLine(event));
  };
  const { agent, start } = await gateway.wrap(client, request, send);
  // In one write, so that the notices are shown before the agent takes the screen.
  socket.cork();
  welcome(start);
  for (const event of early.splice(0)) socket.write(replyLine(event));
  socket.uncork();
  early = undefined;
  const exit = await new Promise<WrapExit | undefined>((resolve) => {
    if (socket.destroyed) resolve(undefined);
    socket.once("close", () => resolve(undefined));
    onLines(socket, (line) => resolve(tryOrUndefined(() => exitSchema.parse(JSON.parse(line)))));
    socket.resume();
  });
  await agent.end(exit ? "exited" : "its caller left", exit?.exitCode);
  if (!gateway.wrapped.isClosed) send({ kind: "end" });
  socket.end();
  await gateway.wrapped.released(agent);
}
