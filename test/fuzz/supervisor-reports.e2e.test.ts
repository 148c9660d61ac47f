import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { MAX_REPORT_BYTES, ReportReader } from "../../src/sandbox/supervisor/report-reader.js";
import { Supervisor } from "../../src/sandbox/supervisor/supervisor.js";
import { onCleanup } from "../support/cleanup.js";
import { ROOT } from "../support/daemon/site.js";
import { scratchFolder } from "../support/scratch.js";
import { chunkSizes, chunksOf, damage, damaged, fuzz, listOf } from "./fuzzing.js";

const uint32 = (value) => Buffer.from(Uint32Array.of(value).buffer);
const framed = (body) => Buffer.concat([uint32(Buffer.byteLength(body)), Buffer.from(body)]);

function encoded({ kind, id, pid, file, cwd, argv = [] }) {
  const fields = [kind, id, pid, file, cwd, ...argv].filter((field) => field !== undefined);
  return framed(`${fields.join("\0")}\0`);
}

function parsed(chunks) {
  const reports = [];
  const reader = new ReportReader((report) => reports.push(report));
  return { reports, isValid: chunks.map((chunk) => reader.read(chunk)).at(-1) ?? true };
}

const [id, pid] = [fc.nat(), fc.nat()];
const field = fc.string({ unit: "binary" }).map((value) => value.replaceAll("\0", ""));
const program = { id, pid, file: field, cwd: field, argv: fc.array(field) };
const reports = listOf(
  fc.oneof(
    fc.record({ kind: fc.constantFrom("root", "unseen"), pid }),
    fc.record({ kind: fc.constantFrom("gone", "network"), id }),
    fc.record({ kind: fc.constantFrom("loaded", "requested"), ...program }),
  ),
  6,
);

fuzz({
  "reports arrive as they were sent, however they are split": [
    200,
    reports,
    chunkSizes,
    (sent, sizes) => {
      expect(parsed(chunksOf(Buffer.concat(sent.map(encoded)), sizes))).toEqual({ reports: sent, isValid: true });
    },
  ],
  "of damaged reports, only those that can be answered are delivered": [
    400,
    reports,
    damage,
    chunkSizes,
    (sent, edits, sizes) => {
      const bytes = damaged(Buffer.concat(sent.map(encoded)), edits);
      const result = parsed([bytes]);
      expect(parsed(chunksOf(bytes, sizes))).toEqual(result);
      for (const { kind, id = 0, pid = 0 } of result.reports) {
        expect(["root", "unseen", "gone", "network", "loaded", "requested"]).toContain(kind);
        expect([id, pid]).toEqual([id & 0x7fffffff, pid & 0x7fffffff]);
      }
    },
  ],
});

test("the longest arguments that the kernel allows arrive intact", () => {
  const report = { kind: "loaded", id: 1, pid: 2, file: "/a", cwd: "/", argv: Array(48).fill("x".repeat(131_071)) };
  expect(parsed(chunksOf(encoded(report), [4096]))).toEqual({ reports: [report], isValid: true });
});

test.each([
  ["an id that does not fit in an answer", framed("loaded\x004294967295\x007\0/a\0/\0a\0")],
  ["a negative id", framed("loaded\0-1\x007\0/a\0/\0a\0")],
  ["an unknown kind", framed("other\x001\x007\0/a\0/\0a\0")],
  ["a program without a file", framed("loaded\x001\x007\0")],
  ["a root that is no number", framed("root\0x\0")],
  ["an empty report", framed("")],
  ["a length past the limit", uint32(MAX_REPORT_BYTES)],
])("%s closes the connection, and nothing is judged", async (_name, bytes) => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onCleanup(() => warn.mockRestore());
  const gate = { decide: vi.fn((start) => start.answer(true)) };
  const supervisor = await Supervisor.resume(scratchFolder(), gate);
  const socket = connect(join(supervisor.folder, "supervisor.sock")).resume();
  socket.write(Buffer.concat([bytes, encoded({ kind: "loaded", id: 1, pid: 2, file: "/a", cwd: "/" })]));
  await once(socket, "close");
  expect([await supervisor.started, gate.decide.mock.calls, warn.mock.calls.length]).toEqual([false, [], 1]);
});

// Findings of fuzz/plan.c. The program that they name does not exist, so nothing would run if one were accepted.
const VALID = "A/absent/program\0D/\0";
test.skipIf(process.platform !== "linux").each([
  ["nothing wrong", framed(VALID), "start the program: No such file or directory"],
  ["an unknown tag", framed(`${VALID}Z\0`)],
  ["an empty item", framed(`${VALID}\0`)],
  ["an item that is cut off", framed(`${VALID}E`)],
  ["no program", framed("D/\0")],
  ["no directory", framed("A/absent/program\0")],
  ["a mount without a path", framed(`${VALID}V0 0\0`)],
  ["half an exit mark", framed(`${VALID}La\0`)],
  ["a length of gigabytes", uint32(2 ** 32 - 1)],
])("the supervisor reports its error for a plan with %s", async (_name, plan, error = "read the plan: Bad message") => {
  const cwd = scratchFolder();
  const server = createServer((socket) => socket.on("error", () => {}).write(plan)).listen(join(cwd, "socket"));
  await once(server, "listening");
  const child = spawn(join(ROOT, `dist/sandbox/native/supervisor-${process.arch}`), ["supervise", "socket"], { cwd });
  onCleanup(() => void child.kill("SIGKILL"));
  onCleanup(() => void server.close());
  const [printed, [code]] = await Promise.all([text(child.stderr), once(child, "exit")]);
  expect([printed, code]).toEqual([`ptygate: could not ${error}\n`, 125]);
});
