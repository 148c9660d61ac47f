// On a service only root can open the log. Other users' `ptygate audit` commands run here, limited by their roles.
import { once } from "node:events";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { Worker } from "node:worker_threads";
import { z } from "zod";
import { DECISIONS } from "../../audit/query/filter.js";
import { GateError } from "../../common/errors.js";
import { builtFile } from "../../common/package-info.js";
import { assertMay, may, type Person } from "../../identity/roles.js";
import { replyLine } from "../sockets/protocol.js";

const text = z.string().max(4096);

export const auditCommandSchema = z.object({
  op: z.literal("audit"),
  reading: z.enum(["log", "export", "verify", "key", "forwarding", "recording"]),
  isTerminal: z.boolean(),
  flags: z
    .object({
      since: z.number(),
      until: z.number(),
      principal: text,
      terminal: text,
      rule: text,
      decision: z.enum(DECISIONS),
      text,
      scan: z.boolean(),
      follow: z.boolean(),
      json: z.boolean(),
      last: z.int().min(0),
      programs: z.boolean(),
      format: z.enum(["jsonl", "ocsf"]),
      host: text,
      recordings: z.union([text, z.literal(false)]),
      key: text,
      checkpoint: text,
    })
    .partial(),
});

export type AuditCommand = z.infer<typeof auditCommandSchema>;

/** With `subject`, the worker shows only the records of that subject's agents. */
export type AuditWorkerInput = AuditCommand & { readonly subject?: string };

/** `bytes` is base64, since a stored line must arrive byte for byte. */
export type AuditCommandOutput =
  { readonly to: "stdout" | "stderr"; readonly bytes: string } | { readonly exitCode: number };

const WORKER = builtFile("daemon/audit-worker.js");
const MAX_WORKERS_PER_PERSON = 4;
const MAX_HEAP_MB = 512;

const workerCounts = new Map<string, number>();

async function forwardOutput(
  stream: Readable,
  to: "stdout" | "stderr",
  socket: Socket,
  signal: AbortSignal,
): Promise<void> {
  for await (const chunk of stream) {
    const part: AuditCommandOutput = { to, bytes: Buffer.from(chunk).toString("base64") };
    if (!socket.write(replyLine(part))) await once(socket, "drain", { signal });
  }
}

/** Runs the command in a worker thread, so that a long search delays no tool call. */
export async function serveAuditCommand(socket: Socket, command: AuditCommand, person: Person): Promise<void> {
  if (command.reading === "verify" || command.reading === "forwarding") assertMay(person, "audit");
  const { key, checkpoint, recordings } = command.flags;
  // The worker reads as root, so it must not be given a file name.
  if ([key, checkpoint, recordings].some((file) => typeof file === "string")) {
    throw new GateError("invalid", {
      what: "The service opens no file of yours.",
      next: "Make a copy with `ptygate audit export > log.jsonl`, and verify that.",
    });
  }
  const addToCount = (change: number): unknown =>
    workerCounts.set(person.subject, (workerCounts.get(person.subject) ?? 0) + change);
  if ((workerCounts.get(person.subject) ?? 0) >= MAX_WORKERS_PER_PERSON) {
    throw new GateError("busy", {
      what: `You have ${MAX_WORKERS_PER_PERSON} audit commands running.`,
      next: "End one of those.",
    });
  }
  if (socket.destroyed) return;
  const workerData: AuditWorkerInput = { ...command, subject: may(person, "audit") ? undefined : person.subject };
  const resourceLimits = { maxOldGenerationSizeMb: MAX_HEAP_MB };
  const worker = new Worker(WORKER, { workerData, stdout: true, stderr: true, env: {}, resourceLimits });
  const disconnected = new AbortController();
  socket.once("close", () => disconnected.abort());
  addToCount(1);
  try {
    const { signal } = disconnected;
    const [[exitCode]] = await Promise.all([
      once(worker, "exit", { signal }),
      forwardOutput(worker.stdout, "stdout", socket, signal),
      forwardOutput(worker.stderr, "stderr", socket, signal),
    ]);
    socket.end(replyLine({ exitCode } satisfies AuditCommandOutput));
  } finally {
    await worker.terminate();
    addToCount(-1);
  }
}
