import type { Socket } from "node:net";
import { z } from "zod";
import { GateError } from "../../common/errors.js";
import { outdatedNotice } from "../../common/installation.js";
import { BUILD, isNewerVersion, PACKAGE_ROOT, VERSION } from "../../common/package-info.js";
import { diagnose } from "../../gateway/diagnosis.js";
import { serveStream } from "../../mcp/server.js";
import { toolsetNamed } from "../../mcp/toolsets/toolset-named.js";
import { LEVELS } from "../../policy/levels.js";
import { listOf } from "../../policy/rules/rule-schema.js";
import { DAEMON_WIDE_VARIABLE } from "../client/launch.js";
import { type AgentWelcome, assertProtocol, errorLine, replyLine } from "./protocol.js";
import type { SocketContext } from "./socket-context.js";
import { serveWrap, wrapRequestSchema } from "./wrap-session.js";

/** Reading from a client pauses while it reads no replies, which would otherwise fill the daemon's memory. */
const MAX_UNSENT_BYTES = 4 * 1024 * 1024;

const helloSchema = z.object({
  version: z.string().max(256).optional(),
  build: z.string().optional(),
  workspace: z.string(),
  level: z.enum(LEVELS, `--level must be one of ${LEVELS.join(", ")}.`).optional(),
  toolset: z.string().optional(),
  name: z
    .string()
    .regex(/^\P{C}{1,200}$/u, "--name must be 1 to 200 printable characters.")
    .optional(),
  policyFiles: z.array(z.string()),
  env: z.record(z.string(), z.string()),
  relay: z.object({ id: z.string().max(64), hadShell: z.boolean() }).optional(),
  wrap: wrapRequestSchema.optional(),
});

function readHello(line: string): z.infer<typeof helloSchema> {
  const message = JSON.parse(line);
  assertProtocol(message.protocol);
  const { data, error } = helloSchema.safeParse(message);
  if (data) return data;
  throw new GateError("bad_config", { what: error.issues[0]?.message ?? "", next: "See `ptygate --help`." });
}

/** A client chooses its level and answers its own dialog, so no program in a terminal may be one. */
const insideTerminal = (): GateError =>
  new GateError("invalid", {
    what: "This client was refused.",
    why: "It was started inside an agent's terminal.",
    next: "Start it outside, or give it a daemon of its own with another PTYGATE_HOME.",
  });

const ignoredVariableWarnings = (env: Readonly<Record<string, string>>): string[] =>
  Object.keys(env)
    .filter((name) => DAEMON_WIDE_VARIABLE.test(name) && env[name] && env[name] !== process.env[name])
    .map((name) => `${name} is ignored: it applies to the whole daemon, which was started without it.`);

/** Serves one relay's connection: its hello, then MCP or a wrapped agent's run. Nothing that arrives here can reach the operator API. */
export async function serveAgent(socket: Socket, daemon: SocketContext): Promise<void> {
  const { gateway, clients, authenticator, connections } = daemon;
  const line = await connections.readFirstLine(socket);
  if (line === undefined || socket.destroyed) return;
  try {
    const { name, toolset: toolsetName, relay, wrap, version, build, ...inputs } = readHello(line);
    const outdated = outdatedNotice();
    // The connection closes when the process exits, and the client then starts a daemon of its own build.
    if ((outdated || (version && isNewerVersion(version, VERSION))) && daemon.stopIfIdle()) return;
    const toolset = toolsetNamed(toolsetName);
    const peer = await connections.identify(socket, () =>
      authenticator.identifyPeer(socket, { terminal: inputs.env.PTYGATE_TERMINAL }),
    );
    if (!peer) throw insideTerminal();
    const agent = authenticator.authorizeLocalAgent(peer, name ?? inputs.workspace);
    await gateway.terminals.recovery.retry(agent.account);
    if (socket.destroyed) return;
    const client = gateway.connect({ ...agent, relay, isWrapped: wrap !== undefined }, inputs);
    clients.add(client);
    const disconnect = (): void => {
      clients.delete(client);
      gateway.disconnect(client);
    };
    const warnings = [
      ...client.policy.warnings,
      ...listOf(client.enforcement.shortfall),
      ...ignoredVariableWarnings(inputs.env),
    ];
    if (outdated) warnings.push(outdated);
    else if (!build) warnings.push(`The running daemon is of a later build than this client, in ${PACKAGE_ROOT}.`);
    const welcome = (start?: AgentWelcome["wrap"]): void =>
      void socket.write(replyLine({ version: VERSION, build: BUILD, warnings, wrap: start } satisfies AgentWelcome));
    if (wrap) return await serveWrap(socket, gateway, client, wrap, welcome).finally(disconnect);
    socket.once("close", disconnect);
    welcome();
    socket.on("data", () => socket.writableLength > MAX_UNSENT_BYTES && socket.pause());
    socket.on("drain", () => socket.resume());
    // Only the error's name: its message may quote what the client sent, secrets included.
    serveStream(socket, { gateway, client, toolset }, ({ name }) =>
      client.logger.warn({ error: name }, "an MCP error"),
    );
  } catch (error) {
    socket.end(errorLine(diagnose(error)));
  }
  socket.resume();
}
