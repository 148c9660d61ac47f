import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { askedAt, eventually, filesContaining, SECRET, stopDaemon } from "../../support/daemon/human.js";
import { operatorOf } from "../../support/daemon/operator.js";
import { SOURCES, site } from "../../support/daemon/site.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

const READ = 'read -rs -p "Password: " pw; echo; echo "length ${#pw}"';

/** A stub dialog program. It logs how it was started, then waits for the test to say what the person did. */
const stub = (folder) => `#!${process.execPath}
const fs = require("node:fs");
const link = (fd) => { try { return fs.readlinkSync("/proc/self/fd/" + fd); } catch { return ""; } };
const open = fs.readdirSync("/proc/self/fd").map(link);
fs.appendFileSync("${folder}/calls", JSON.stringify({ pid: process.pid, argv: process.argv.slice(1), env: process.env, open }) + "\\n");
if (!process.argv[1].endsWith("notify-send")) setInterval(() => {
  const answer = fs.existsSync("${folder}/answer") && fs.readFileSync("${folder}/answer", "utf8");
  if (!answer) return;
  fs.rmSync("${folder}/answer");
  if (answer !== "cancel") fs.writeSync(1, answer);
  process.exit(answer === "cancel" ? 1 : 0);
}, 20);
`;

function desktop(programs, { env, ...options } = {}) {
  const folder = scratchFolder();
  writeFiles(folder, Object.fromEntries(programs.map((name) => [name, stub(folder)])));
  // Only what the terminal's shell needs, so that no real dialog is found.
  for (const name of ["bash", "rm"]) symlinkSync(`/bin/${name}`, join(folder, name));
  const place = site({ files: SOURCES, ...options });
  const connect = (more, args) => place.connect({ args, env: { PATH: folder, DISPLAY: ":none", ...env, ...more } });
  const file = join(folder, "calls");
  const calls = () =>
    existsSync(file) ? readFileSync(file, "utf8").trim().split("\n").filter(Boolean).map(JSON.parse) : [];
  return { place, folder, connect, calls, answer: (text) => writeFileSync(join(folder, "answer"), text) };
}

const isGone = ({ pid }) => !existsSync(`/proc/${pid}`);

describe.concurrent.skipIf(process.platform !== "linux")("on a desktop", () => {
  test.for([
    ["zenity", String.raw`<b>a__b</b> \\n &`],
    ["kdialog", "&#60;b&#62;a_b&#60;/b&#62; &#92;n &#38;"],
  ])("%s gets the request as text, and its answer reaches only the program", async ([name, shown]) => {
    const { place, folder, connect, calls, answer } = desktop([name], { env: { GTK_MODULES: "planted" } });
    const agent = await connect();
    await agent.run(READ);
    const asking = agent.call("terminal_secret", { prompt: String.raw`<b>a_b</b> \n &` });
    await eventually(calls).toHaveLength(1);
    const [{ argv, env, open }] = calls();
    expect(argv.at(-1)).toContain(shown);
    expect(argv.at(-1)).toMatch(/Goes to[\s\S]*is a shell/);
    expect([env.DISPLAY, env.GTK_MODULES]).toEqual([":none", undefined]);
    expect(open.join(" ")).not.toContain("ptmx");
    answer(`${SECRET}\n`);
    expect(await asking).toMatchObject({
      secret_typed: true,
      output: expect.stringContaining(`length ${SECRET.length}`),
    });
    expect(place.records().filter(({ type }) => type === "secret")).toMatchObject([{ via: "desktop" }]);
    expect(filesContaining(SECRET, place.root, folder)).toEqual([]);
  });

  test.for(["cancel", "\n"])("the answer %j leaves the request open, with no second dialog", async (what) => {
    const { place, connect, calls, answer } = desktop(["zenity"]);
    const { approval_id } = await askedAt(await connect(), READ);
    await eventually(calls).toHaveLength(1);
    answer(what);
    await eventually(() => isGone(calls()[0])).toBe(true);
    expect((await place.cli(["secret", approval_id], { input: SECRET })).code).toBe(0);
    expect(calls()).toHaveLength(1);
  });

  test("one dialog is open at a time, and closes when its request is settled elsewhere", async () => {
    const { place, connect, calls } = desktop(["zenity"]);
    const agent = await connect();
    const first = await askedAt(agent, READ);
    const second = await askedAt(agent, READ, (await agent.call("terminal_open")).terminal);
    await eventually(calls).toHaveLength(1);
    await operatorOf(place).deny(first);
    await eventually(calls).toHaveLength(2);
    expect([isGone(calls()[0]), calls()[1].argv.at(-1)]).toEqual([true, expect.stringContaining(second.approval_id)]);
    await stopDaemon(place);
    await eventually(() => isGone(calls()[1])).toBe(true);
  });

  test("no dialog starts without a desktop, from where the agent writes, or when it is switched off", async () => {
    const { place, folder, connect, calls } = desktop(["zenity"]);
    const [planted, linked] = [join(place.workspace, "bin"), scratchFolder()];
    writeFiles(planted, { zenity: stub(folder) });
    for (const bin of [planted, linked]) symlinkSync("/bin/bash", join(bin, "bash"));
    symlinkSync(join(planted, "zenity"), join(linked, "zenity"));
    const ask = async (name, env) => askedAt(await connect(env, ["--name", name]), READ);
    await ask("headless", { DISPLAY: "" });
    await ask("planted", { PATH: planted });
    await ask("linked", { PATH: linked });
    writeFiles(place.gate, { "policy.toml": "approval.desktop = false\n" });
    await operatorOf(place).deny(await ask("off"));
    writeFiles(place.gate, { "policy.toml": "" });
    // Dialogs come in order, so any of the others would have been first.
    const { approval_id } = await ask("on");
    await eventually(() => calls().map(({ argv }) => argv.at(-1))).toEqual([expect.stringContaining(approval_id)]);
  });

  test("a notification names a request that waits, and not one that was answered at once", async () => {
    const { connect, calls } = desktop(["notify-send"]);
    const agent = await connect();
    const quick = await agent.run("rm -rf src");
    await agent.call("terminal_close", { terminal: quick.terminal });
    const slow = await agent.run("rm -r src # <a href='x'>");
    await eventually(calls).toHaveLength(1);
    const text = calls()[0].argv.at(-1);
    expect(text).toMatch(new RegExp(`rm -r src.*\\nRequest ${slow.approval_id}`));
    expect(text).not.toMatch(new RegExp(`<|${quick.approval_id}`));
  });
});
