// Orders of events that only a busy machine produces by itself.
import fs from "node:fs";
import { expect, test, vi } from "vitest";
import { createRedactor } from "../../src/redact/redactor.js";
import { Supervisor } from "../../src/sandbox/supervisor/supervisor.js";
import { Output } from "../../src/terminal/output/output.js";
import { onCleanup } from "../support/cleanup.js";
import { spyOnFs } from "../support/fs-spy.js";
import { done, LOCAL_BACKENDS, LOCAL_SHELLS, start, waiting } from "../support/terminal-harness.js";

test.each([0, 700])("output that overtakes a long line's echo is kept, with %i bytes of that dropped", (dropped) => {
  const output = new Output({ cols: 80, rows: 24 }, createRedactor([]), { answer() {}, setPaused() {} }, undefined);
  const line = Array.from({ length: 2000 }, (_, at) => at).join(",");
  output.expectEcho({ text: `${line}\r`, modes: { echo: true, canonical: true }, awaited: true });
  output.append(Buffer.from(`${line.slice(0, -1500)}answer\r\n${line.slice(dropped - 1500)}\r\n`));
  expect(output.stdout.plain({ from: 0, to: output.transcript.end }).trimEnd()).toBe("answer");
});

test.runIf(process.platform === "linux").each(LOCAL_BACKENDS)(
  "on $backend, a shell that starts before its supervisor reports its pid is not mistaken for another",
  async (target) => {
    const prepare = Supervisor.prepare.bind(Supervisor);
    let [root, isReported] = [undefined, false];
    const late = vi.spyOn(Supervisor, "prepare").mockImplementation(async (...args) =>
      Object.defineProperty(await prepare(...args), "root", {
        get: () => (isReported ? root : undefined),
        set: (pid) => {
          root = pid;
        },
      }),
    );
    onCleanup(() => late.mockRestore());
    const { terminal, run, type } = await start(target, { supervision: {} });
    await terminal.started(waiting());
    await expect.poll(() => root).toBeDefined();
    isReported = true;
    expect(await run('read -r word; echo "got $word"')).toMatchObject({ status: "waiting_input" });
    expect(await type("mine\r")).toMatchObject(done("got mine"));
  },
);

test("a command that cannot be written to its file fails, and leaves the shell ready for the next", async () => {
  const { terminal, run, has } = await start(LOCAL_BACKENDS[0]);
  await expect.poll(() => terminal.promptCount).toBeGreaterThan(0);
  spyOnFs(fs, "writeSync").mockImplementationOnce(() => {
    throw new Error("ENOSPC");
  });
  await expect(run("touch first")).rejects.toThrow("ENOSPC");
  expect(await run("echo second", { waitMs: 10_000 })).toMatchObject(done("second"));
  expect(has("first")).toBe(false);
});

test.each(LOCAL_SHELLS.filter(({ backend }) => backend === "pty"))(
  "$shell, waiting for a late acknowledgement, is not taken to be at its prompt",
  async (target) => {
    // On a busy event loop, several polls can run before one `setImmediate`.
    const late = vi.spyOn(globalThis, "setImmediate").mockImplementation((work) => setTimeout(work, 300));
    onCleanup(() => late.mockRestore());
    const { run } = await start(target);
    expect([await run("echo one"), await run("echo two")]).toMatchObject([done("one"), done("two")]);
  },
);
