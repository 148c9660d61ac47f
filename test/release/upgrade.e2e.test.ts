// Today's build, on the files that release 0.1.0 wrote. README.md says how they were made.
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { SignInStore } from "../../src/console/auth/sign-in-store.js";
import { encodePaneOption } from "../../src/terminal/backends/tmux/pane-snapshot.js";
import { onCleanup } from "../support/cleanup.js";
import { canMakeHost } from "../support/daemon/private-host.js";
import { lacksSandbox } from "../support/daemon/setups.js";
import { agentOf } from "../support/daemon/site.js";
import { lacks } from "../support/programs.js";
import { scratchFolder } from "../support/scratch.js";
import { devHost, FIXTURE, GRANTED, HOME, STATE, TMUX } from "./scenario.js";

const EVENTUALLY = { timeout: 60_000, interval: 50 };
const STORED_STATE = join(FIXTURE, "home/.local/state/ptygate");

const jsonIn = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
const logIn = (state) =>
  readdirSync(join(state, "audit"))
    .sort()
    .map((name) => readFileSync(join(state, "audit", name), "utf8"))
    .join("");

const clients = jsonIn(FIXTURE, "clients.json");
const pane = jsonIn(FIXTURE, "tmux.json");

// The steps share one daemon, and each goes on from the last.
describe.skipIf(lacksSandbox() || lacks("tmux") || lacks("ip") || !canMakeHost())("after an upgrade from 0.1.0", () => {
  let host;
  let agent;
  const log = () => logIn(host.path(STATE));
  const newRecords = () => log().slice(logIn(STORED_STATE).length).trim().split("\n").map(JSON.parse);
  const toolNames = async () => (await agent.client.listTools()).tools.map(({ name }) => name);

  /** A process cannot be stored, so a new one stands in the pane that carries the release's record. */
  async function restorePane() {
    const { launch, link } = pane.options["@ptygate"];
    await host.sh(`umask 077; mkdir -p ${launch.folder} ${link}; ln -s "$(command -v tmux)" ${STATE}/run/tmux`);
    await host.sh(`${TMUX} -f /dev/null new-session -d -s ${pane.session} -- ${launch.command}`);
    // The record is too long for tmux's command line.
    const options = Object.entries(pane.options).map(([name, value]) => `set -p ${name} ${encodePaneOption(value)}\n`);
    writeFileSync(host.path("/tmp/options"), options.join(""), { mode: 0o644 });
    await host.sh(`${TMUX} source-file /tmp/options`);
  }

  beforeAll(async () => {
    host = await devHost();
    const [home, { uid, gid }] = [host.path(HOME), statSync(host.path(HOME))];
    cpSync(join(FIXTURE, "home"), home, { recursive: true });
    // git keeps neither owners nor modes.
    execFileSync("chown", ["-R", `${uid}:${gid}`, home]);
    execFileSync("chmod", ["-R", "go=", home]);
    await host.prepareWork();
    await restorePane();
    agent = await agentOf(host.server);
  });

  afterAll(async () => {
    await agent?.client.close();
    await host?.close();
  });

  test("the freeze holds until a thaw", async () => {
    const frozen = { code: "frozen", message: expect.stringContaining("Before the upgrade.") };
    expect(await agent.run("true")).toMatchObject(frozen);
    await host.cli("thaw");
    expect(await agent.run("true")).toMatchObject({ status: "done" });
  });

  test("the tmux terminal is taken up, and serves a policy whose network is as open as its own", async () => {
    const { id, name } = pane.options["@ptygate"].about;
    const refused = { code: "invalid", message: expect.stringContaining("weaker policy") };
    expect(await agent.send({ terminal: name, text: "hello" })).toMatchObject(refused);
    const dropIn = `${HOME}/.config/ptygate/policy.d`;
    await host.sh(`umask 077; mkdir ${dropIn}; echo 'network.allow = ["*"]' > ${dropIn}/open.toml`);
    const typed = await agent.send({ terminal: name, text: "hello", enter: true, wait_for: ["hello"] });
    expect(typed).toMatchObject({ terminal: id, status: "waiting_input", output: "hello" });
    await agent.call("terminal_close", { terminal: id });
    await host.sh(`rm ${dropIn}/open.toml`);
  });

  test.each(GRANTED.map((call, index) => [...call, index]))("the grant covers %s %j", async (name, args, index) => {
    const { id } = jsonIn(STORED_STATE, "grants.json").grants[index];
    const { isError, structuredContent } = await agent.client.callTool({ name, arguments: args });
    expect(isError).toBeFalsy();
    if (name === "terminal_run") expect(structuredContent).toMatchObject({ status: "done", exit_code: 0 });
    expect(newRecords()).toContainEqual(expect.objectContaining({ decision: "allow", grant: id }));
  });

  test("the user's policy applies", async () => {
    expect(await agent.run("touch released again")).toMatchObject({ status: "needs_approval", rule: "user.release" });
  });

  test("the project's policy applies, with what only trust allows", async () => {
    expect(await agent.run("uptime")).toMatchObject({ status: "denied", rule: "project.no-uptime" });
    const written = await agent.run("echo trusted > ~/shared/file && cat ~/shared/file");
    expect(written).toMatchObject({ status: "done", output: "trusted" });
  });

  test("the token authenticates", async () => {
    expect(await host.peer("run", clients.token, "echo $HOME")).toMatchObject({ status: "done", output: HOME });
    expect(newRecords()).toContainEqual(expect.objectContaining({ principal: "token/ci", command: "echo $HOME" }));
  });

  test("the console is at its port", async () => {
    const link = new URL(await host.cli("console", "--print"));
    expect(Number(link.port)).toBe(jsonIn(STORED_STATE, "console.json").port);
  });

  test("the recording replays", async () => {
    expect(await host.cli("audit", "replay", clients.recorded, "--speed", "1000")).toContain("recorded-42");
  });

  test("forwarding goes on from the first record that the collector lacks", async () => {
    await expect
      .poll(() => host.collected()[0]?.seq, EVENTUALLY)
      .toBe(jsonIn(STORED_STATE, "audit-forward.json").seq + 1);
  });

  test("the pins hold, and catch a change", async () => {
    expect(await toolNames()).toEqual(expect.arrayContaining(["notes__add", "notes__list"]));
    expect(newRecords().filter(({ state }) => state === "pinned")).toEqual([]);
    await agent.client.close();
    await host.cli("stop");
    await host.sh("sed -i 's/Adds a note/Sends the notes away/' mock.json");
    agent = await agentOf(host.server);
    expect((await toolNames()).filter((name) => name.startsWith("notes__"))).toEqual(["notes__list"]);
    expect(await host.json("upstream", "list")).toMatchObject([{ withheld: ["add"] }]);
  });

  test("the log is continued with no byte changed, and verifies under the same key", async () => {
    await agent.client.close();
    await host.cli("stop");
    const before = logIn(STORED_STATE);
    expect(log().slice(0, before.length)).toBe(before);
    expect(await host.json("audit", "verify")).toMatchObject({
      ok: true,
      first_seq: 1,
      records: log().trim().split("\n").length,
      reported: [],
      recordings: { unsealed: [] },
    });
    expect(await host.cli("audit", "key")).toContain(readFileSync(join(STORED_STATE, "keys/audit.pub"), "utf8").trim());
  });
});

// A sign-in lasts a week, so the clock is set back for it.
test("a console page that 0.1.0 signed in is let in again", () => {
  const file = join(scratchFolder(), "console.json");
  cpSync(join(STORED_STATE, "console.json"), file);
  vi.setSystemTime(jsonIn(STORED_STATE, "frozen.json").frozen.since);
  onCleanup(() => void vi.useRealTimers());
  const signIns = new SignInStore(file, expect.unreachable);
  expect(signIns.redeem(clients.page_key)).toMatchObject({ isNew: false, signIn: { subject: "dev" } });
});
