import { basename } from "node:path";
import { expect, test } from "vitest";
import { eventually, killDaemon, stopDaemon } from "../../support/daemon/human.js";
import { operatorOf } from "../../support/daemon/operator.js";
import { project } from "../../support/daemon/projects.js";
import { MAIN, site } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";

const agentName = ({ root }, name) => `${name}-${basename(root)}`;
const named = (place, name, ...args) => place.connect({ args: ["--name", agentName(place, name), ...args] });
const control = (agent, terminal, action, more) => agent.call("terminal_control", { terminal, action, ...more });
const namesOf = async (agent) => (await agent.call("terminal_list")).terminals.map(({ name }) => name);

test.concurrent("a detached terminal outlives its client, and attach returns what was missed", async () => {
  const place = site();
  const first = await place.connect();
  for (const name of ["kept", "dropped"]) await first.call("terminal_open", { name });
  await first.run("echo seen-$((1+1)); until [ -e go ]; do sleep 0.05; done; echo missed-$((1+1)); touch over", {
    terminal: "kept",
    wait_ms: 0,
  });
  await first.call("terminal_read", { terminal: "kept", wait_for: ["seen-2"], wait_ms: 2000 });
  expect(await control(first, "kept", "detach")).toMatchObject({ detached: true });
  await first.client.close();
  await eventually(() => operatorOf(place).call({ op: "ls" })).toMatchObject([{ name: "kept", detached: true }]);

  const second = await place.connect();
  await second.run("touch go; until [ -e over ]; do sleep 0.05; done");
  const { output, detached } = await control(second, "kept", "attach");
  expect([output, detached]).toEqual(["missed-2", false]);
});

test.concurrent("a terminal goes only to the agent that it was handed to", async () => {
  const place = project();
  const [giver, taker, other] = [await named(place, "a"), await named(place, "b"), await named(place, "c")];
  const { terminal } = await giver.call("terminal_open", { name: "work" });
  await giver.run("kept=yes", { terminal });
  expect(await control(taker, terminal, "takeover")).toMatchObject({ code: "not_found" });

  await control(giver, terminal, "handoff", { to: agentName(place, "b") });
  expect(await giver.run("true", { terminal })).toMatchObject({ code: "busy" });
  expect(await namesOf(other)).toEqual([]);
  expect(await control(other, terminal, "takeover")).toMatchObject({ code: "not_found" });
  expect(await taker.call("terminal_read", { terminal })).toMatchObject({ code: "not_found" });

  expect(await control(taker, terminal, "takeover")).toMatchObject({ status: "done" });
  expect((await taker.run("echo $kept", { terminal })).output).toBe("yes");
  expect(await giver.call("terminal_read", { terminal })).toMatchObject({ code: "not_found" });
  expect([await namesOf(giver), await namesOf(taker)]).toEqual([[], ["work"]]);
});

test.concurrent("an agent cannot take over a terminal of a weaker policy, and the giver can take its offer back", async () => {
  const place = project();
  const [giver, taker] = [await named(place, "a", "--level", "low"), await named(place, "b")];
  const { terminal } = await giver.call("terminal_open");
  await control(giver, terminal, "handoff", { to: agentName(place, "b") });
  expect((await control(taker, terminal, "takeover")).message).toContain("weaker policy");
  expect(await control(giver, terminal, "takeover")).toMatchObject({ status: "done", holder: "agent" });
  expect((await giver.run("echo mine", { terminal })).output).toBe("mine");
});

test.concurrent("ls and kill accept an id or a name, and start no daemon needlessly", async () => {
  const place = site();
  expect(await place.json("ls")).toEqual([]);
  for (const command of ["kill", "attach"]) expect((await place.cli([command, "work"])).code).toBe(2);
  expect((await place.json("status")).running).toBe(false);

  const agents = [await named(place, "a"), await named(place, "b")];
  const ids = [];
  for (const agent of agents) ids.push((await agent.call("terminal_open", { name: "work" })).terminal);
  await agents[0].run("sleep 100 # \u202e", { terminal: "work", wait_ms: 200 });
  expect((await place.cli(["ls"])).stdout).toMatch(/work +pty +running +agent +\w+:a-\S+ +sleep 100 # <U\+202E>/);
  expect(await place.cli(["kill", "work"])).toMatchObject({ code: 2, stderr: expect.stringContaining(ids.join(", ")) });
  expect(await place.cli(["attach", "nope"])).toMatchObject({ code: 2, stderr: expect.stringContaining("ptygate ls") });
  expect((await place.cli(["kill", ids[0]])).code).toBe(0);
  expect(await place.json("ls")).toMatchObject([{ terminal: ids[1] }]);
  expect(place.records().find(({ state }) => state === "ended").cause).toMatch(/^killed by/);
});

test.concurrent.skipIf(lacks("tmux"))("ls, attach and kill find a tmux terminal when no daemon runs", async () => {
  const place = site();
  const agent = await place.connect();
  const { terminal } = await agent.call("terminal_open", { backend: "tmux", name: "job" });
  await agent.run("echo kept-$((1+1))", { terminal });
  await control(agent, terminal, "handoff", { to: "human" });
  await agent.client.close();
  await killDaemon(place);
  expect(await place.json("ls")).toMatchObject([{ terminal, backend: "tmux", holder: "human" }]);
  await stopDaemon(place);
  const { stdout } = await place.cli(["attach", "job"], { input: "touch typed\n" });
  expect(stdout).toContain("kept-2");
  await eventually(() => place.has("typed")).toBe(true);
  await stopDaemon(place);
  expect((await place.cli(["kill", "job"])).code).toBe(0);
  expect(await place.json("ls")).toEqual([]);
});

// The refusal depends on who connects and not on the command, so one command is enough for the second backend.
const HUMAN_COMMANDS = [
  ["pty", ["ls", "kill ID", "attach ID", "attach --give-back ID", "secret req-0"]],
  ["tmux", ["kill ID"]],
].filter(([backend]) => process.platform === "linux" && (backend === "pty" || !lacks("tmux")));

test.concurrent.for(HUMAN_COMMANDS)(
  "the human's commands are refused inside a %s terminal",
  async ([backend, commands]) => {
    const place = project();
    // At this level no rule and no sandbox applies, so the refusal comes from the socket.
    const agent = await place.connect({ args: ["--level", "off"] });
    const { terminal } = await agent.call("terminal_open", { backend });
    const ptygate = `env -u PTYGATE_TERMINAL PTYGATE_HOME=${place.gate} ${process.execPath} ${MAIN}`;
    for (const words of commands.map((command) => command.replace("ID", terminal))) {
      const { output, exit_code } = await agent.run(`${ptygate} ${words} </dev/null`, { terminal });
      expect([exit_code, output], words).toEqual([2, expect.stringContaining("inside an agent's terminal")]);
    }
  },
);
