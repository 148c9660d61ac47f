import { describe, expect, test } from "vitest";
import { project } from "../support/daemon/projects.js";
import { MOCK, proxiedProject, stdio } from "../support/daemon/upstream.js";

const loop = (times, args = "") => `for ((i = 0; i < ${times}; i++)); do /bin/true ${args} || echo failed; done`;
const slowed = expect.stringContaining("limits.execs_per_minute");

async function untilSlowed({ run, call }, command) {
  let result = await run(command, { wait_ms: 30 });
  while (result.status === "running" && !result.warning) result = await call("terminal_read", { wait_ms: 30 });
  return result;
}

describe.skipIf(process.platform !== "linux")("the exec throttle", () => {
  test("a runaway loop waits, gets a warning, and slows nothing else", async () => {
    const { connect, records, call: operator } = project({ policy: "[limits]\nexecs_per_minute = 1\nexec_burst = 60" });
    const agent = await connect();
    const { run, call, send } = agent;
    const runaway = await untilSlowed(agent, loop(1e6));
    const { terminal } = runaway;
    expect(runaway).toMatchObject({ status: "running", warning: slowed });
    expect(records().filter(({ type }) => type === "exec").length).toBeLessThan(65);
    const named = { name: "limits", status: "warning", detail: expect.stringContaining(`ptygate kill ${terminal}`) };
    expect((await operator({ op: "status" })).problems).toContainEqual(named);

    const { terminal: beside } = await call("terminal_open", {});
    expect(await run(loop(20), { terminal: beside })).toEqual(expect.not.objectContaining({ warning: slowed }));
    await call("terminal_close", { terminal: beside });

    expect(await send({ terminal, keys: ["ctrl+c"] })).toMatchObject({ status: "done" });
    const next = await run(loop(25), { terminal });
    expect([next.status, next.warning]).toEqual(["done", undefined]);

    const long = await untilSlowed(agent, loop(3, '"$(printf %100000s)"'));
    expect(long).toMatchObject({ status: "running", warning: slowed });
  });

  test("a loop that is run again and again gets no new burst each time", async () => {
    const { connect, records } = project({ policy: "[limits]\nexecs_per_minute = 1\nexec_burst = 40" });
    const agent = await connect();
    for (let round = 0; round < 6; round++) {
      await untilSlowed(agent, loop(1e6));
      expect(await agent.send({ keys: ["ctrl+c"] })).toMatchObject({ status: "done" });
    }
    expect(records().filter(({ type }) => type === "exec").length).toBeLessThan(85);
  });

  test("status names a loop well before it is slowed, and not after it", async () => {
    const { connect, call } = project({ policy: "[limits]\nexecs_per_minute = 1\nexec_burst = 1000" });
    const { run, send } = await connect();
    const limits = async () => (await call({ op: "status" })).problems.filter(({ name }) => name === "limits");
    const { terminal, warning } = await run(`${loop(100)}; while sleep 0.5; do :; done`, { wait_ms: 0 });
    const named = { status: "warning", detail: expect.stringMatching(`will slow it.*ptygate kill ${terminal}`) };
    await expect.poll(limits, { timeout: 60_000 }).toMatchObject([named]);
    expect([warning, (await send({ keys: ["ctrl+c"] })).warning]).toEqual([undefined, undefined]);
    await run("/bin/true");
    expect(await limits()).toEqual([]);
  });

  test("slowed programs all run, and all are recorded", async () => {
    const { connect, records } = project({ policy: "[limits]\nexecs_per_minute = 1200\nexec_burst = 1" });
    const { run } = await connect();
    const result = await run("for i in 1 2 3; do /bin/echo a | /bin/cat | /bin/cat; done", { wait_ms: 50_000 });
    expect(result).toMatchObject({ status: "done", output: "a\na\na", warning: slowed });
    expect(records().filter(({ argv }) => argv?.[0] === "/bin/cat")).toHaveLength(6);
  });

  test("an upstream server's programs are slowed too", async () => {
    const limits = { execs_per_minute: 1200, exec_burst: 1 };
    const { raw } = await proxiedProject({ upstream: { mock: stdio(MOCK) }, limits }).connect();
    const { content } = await raw("mock__start", { argv: ["sh", "-c", "/bin/echo a | /bin/cat | /bin/cat"] });
    expect([JSON.parse(content[0].text), content[1].text]).toEqual([{ code: 0, output: "a\n" }, slowed]);
  });
});
