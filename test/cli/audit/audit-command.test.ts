import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { Recording } from "../../../src/audit/recording/recording.js";
import { auditCommand } from "../../../src/cli/audit/audit-command.js";
import { createRedactor } from "../../../src/redact/redactor.js";
import { auditHome, editLines } from "../../support/audit/audit-logs.js";
import { onCleanup } from "../../support/cleanup.js";
import { writeFiles } from "../../support/scratch.js";

function commandLine() {
  const home = auditHome();
  vi.stubEnv("PTYGATE_HOME", home.locations.state);
  onCleanup(() => void vi.unstubAllEnvs());
  async function audit(...args) {
    const spies = [process.stdout, process.stderr].map((stream) => vi.spyOn(stream, "write").mockReturnValue(true));
    try {
      await auditCommand().parseAsync(args, { from: "user" });
      const [stdout, stderr] = spies.map((spy) => spy.mock.calls.map(([text]) => text).join(""));
      return { stdout, stderr, code: process.exitCode ?? 0 };
    } finally {
      process.exitCode = undefined;
      vi.restoreAllMocks();
    }
  }
  return { ...home, audit };
}

test("verify exits 0, and 1 with file and line once a record is changed", async () => {
  const { run, files, audit } = commandLine();
  run(["one", "two"], "crash");
  expect(await audit("verify")).toMatchObject({ code: 0, stdout: expect.stringMatching(/^OK.*\n.*not signed yet: 2/) });
  editLines(files()[0], (lines) => lines.map((line) => line.replace("one", "eno")));
  expect(await audit("verify")).toMatchObject({ code: 1, stdout: expect.stringContaining(`FAILED ${files()[0]}:2:`) });
  expect(JSON.parse((await audit("verify", "--json")).stdout)).toMatchObject({ ok: false, fault: { line: 2 } });
});

test("log prints one JSON array, or the last of it", async () => {
  const { run, audit } = commandLine();
  const commands = async (...args) =>
    JSON.parse((await audit("log", "--json", ...args)).stdout).map((record) => record.command);
  expect(await commands()).toEqual([]);
  run(["one", "two", "three"]);
  expect(await commands()).toEqual(["one", "two", "three"]);
  expect(await commands("-n", "2")).toEqual(["two", "three"]);
  expect(await commands("-n", "0")).toEqual([]);
});

test("log keeps an agent's text from controlling the terminal", async () => {
  const { run, audit } = commandLine();
  run(["a\x1b[2J\nb\x9b\u202e"]);
  expect((await audit("log")).stdout).toContain("$ a<ESC>[2J<LF>b<U+009B><U+202E>\n");
  expect((await audit("log", "--json")).stdout).toContain('"a\\u001b[2J\\nb\\u009b\\u202e"');
});

test("log names a damaged line and shows the rest", async () => {
  const { run, files, audit } = commandLine();
  run(["one", "two"]);
  editLines(files()[0], (lines) => lines.with(1, "damaged"));
  const { code, stdout, stderr } = await audit("log");
  expect([code, stdout, stderr]).toEqual([1, expect.stringContaining("$ two"), expect.stringContaining(".jsonl:2 ")]);
});

test("replay plays a terminal by its id or its file, without its queries and clipboard writes", async () => {
  const { locations, audit, errors } = commandLine();
  const options = { cols: 80, rows: 24, maxBytes: 1e6, redactor: createRedactor([]), onError: (e) => errors.push(e) };
  const recording = new Recording({ ...options, folder: locations.recordings, terminal: "t1" });
  recording.output(Buffer.from("one\x1b]52;c;aGk=\x07 two\x1b[6n\r\n"));
  await recording.close();
  for (const target of ["t1", recording.file]) expect((await audit("replay", target)).stdout).toBe("one two\r\n");
});

test("replay takes CRLF, blank lines and a torn last line, and names a file of another kind", async () => {
  const { locations, audit } = commandLine();
  writeFiles(locations.state, {
    "a.cast": '{"version":2}\r\n[1,"o","one"]\r\n\r\n[2,"i","x"]\r\n[3,"o',
    "b.txt": "b\n",
  });
  expect((await audit("replay", join(locations.state, "a.cast"))).stdout).toBe("one");
  await expect(audit("replay", join(locations.state, "b.txt"))).rejects.toThrow("b.txt:1 is not asciicast v2");
});

test.each([
  [["verify"], "not_found", "There is no audit log"],
  [["verify", "no-such-log"], "not_found", "No audit log can be read at no-such-log"],
  [["verify", "audit/sample.jsonl"], "bad_config", "--key"],
  [["verify", "audit/sample.jsonl", "--key", "package.json"], "bad_config", "package.json could not be read"],
  [["log", "-n", "many"], "invalid", '-n cannot be "many"'],
  [["replay", "t9"], "not_found", 'no recording of "t9"'],
  [["replay", "t9", "--speed", "0"], "invalid", '--speed cannot be "0"'],
])("%j is bad usage", async (args, code, message) => {
  await expect(commandLine().audit(...args)).rejects.toMatchObject({ code, message: expect.stringContaining(message) });
});
