import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { shared } from "../support/cleanup.js";
import { lacksSandbox } from "../support/daemon/setups.js";
import { MAIN, ROOT, SOURCES, site } from "../support/daemon/site.js";
import { writeFiles } from "../support/scratch.js";

const sharedSite = shared(() => site());

/** The shared site, with files whose deletion needs approval. */
function withSources(more = {}) {
  writeFiles(sharedSite().workspace, { ...SOURCES, ...more });
  return sharedSite();
}

test("--version and --help", async () => {
  const { cli } = sharedSite();
  const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  expect(await cli(["--version"])).toMatchObject({ code: 0, stdout: `${version}\n` });
  const help = await cli(["--help"]);
  expect(help.code).toBe(0);
  for (const name of "run approvals approve deny grants policy audit serve status doctor".split(" ")) {
    expect(help.stdout).toMatch(new RegExp(`^ {2}${name} `, "m"));
  }
});

test("bad usage exits with 2 and names the cause", async () => {
  const { cli, home } = sharedSite();
  const cases = [
    [["aprove"], "aprove"],
    [["--levle", "low"], "--level"],
    [["--level", "strict"], "off, low, medium, high"],
    [["--toolset", "nope"], "core"],
    [["--workspace", "absent"], "absent"],
    [["--policy", "absent.toml"], "absent.toml"],
    [["approve"], "id"],
    [["approve", "req-0"], "req-0"],
    [["revoke", "grant-0"], "ptygate grants"],
    [["audit", "verify", "--nope"], "--nope"],
    [[], "--workspace", { cwd: home }],
    [[], "--workspace", { cwd: "/" }],
  ];
  for (const [args, cause, options] of cases) {
    expect(await cli(args, options), cause).toMatchObject({
      code: 2,
      stdout: "",
      stderr: expect.stringContaining(cause),
    });
  }
});

test("a client that is started in home is told why it gets no server", async () => {
  const { cli, home } = sharedSite();
  const input = `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize" })}\n`;
  const { code, stdout } = await cli([], { cwd: home, input });
  expect([code, JSON.parse(stdout).error.message]).toEqual([2, expect.stringContaining("--workspace")]);
});

test("run prints the output and exits with the command's code", async () => {
  const { cli } = sharedSite();
  expect(await cli(["run", "--", "echo ok; (exit 3)"])).toMatchObject({ code: 3, stdout: "ok\n" });
  expect(await cli(["run", "--", "printf", "%s|", "a b", "$HOME", "it's!", "*"])).toMatchObject({
    stdout: "a b|$HOME|it's!|*|\n",
  });
  expect((await cli(["run", "--", "seq 20000"])).stdout.trim().split("\n")).toHaveLength(20_000);
  expect((await cli(["run", "--", "read -r name; echo hello $name"], { input: "you\n" })).stdout).toContain(
    "hello you",
  );
});

test("run with no keyboard shows a held command and runs nothing, whatever is piped in", async () => {
  const { cli, json, has } = withSources();
  const { code, stderr } = await cli(["run", "--", "rm -rf src"], { input: "y\n" });
  expect([code, has("src")]).toEqual([1, true]);
  expect(stderr).toMatch(/\| rm -rf src[\s\S]*Nothing ran/);
  expect(await json("approvals")).toEqual([]);
});

test.each([
  ["y\r", 0, false],
  ["s\r", 1, true],
  ["\x03", 1, true],
])("run at a keyboard takes the answer %j", async (keys, code, kept) => {
  const { atKeyboard, has } = withSources();
  const person = atKeyboard(["run", "--", "rm -rf src"]);
  await person.next(/Approve\?/);
  person.type(keys);
  expect([await person.exited, has("src")]).toEqual([code, kept]);
});

test.skipIf(lacksSandbox())("run keeps the answer about a held program from the command's next question", async () => {
  const script = '#!/bin/bash\nread -p "One? " a; rm -rf src; read -p "Two? " b; echo "got $a $b"\n';
  const person = withSources({ "ask.sh": script }).atKeyboard(["run", "--", "./ask.sh"]);
  for (const [question, answer] of [
    [/One\?/, "first"],
    [/Approve\?/, "y"],
    [/Two\?/, "second"],
  ]) {
    await person.next(question);
    person.type(`${answer}\r`);
  }
  expect((await person.next(/got (.*)\r/))[1]).toBe("first second");
  expect(await person.exited).toBe(0);
});

test("run goes on when its request was answered elsewhere", async () => {
  const { atKeyboard, cli, has } = withSources();
  const person = atKeyboard(["run", "--", "rm -rf src"]);
  const [, id] = await person.next(/(req-\w+)[\s\S]*Approve\?/);
  await cli(["approve", id]);
  person.type("y\r");
  expect([await person.exited, has("src")]).toEqual([0, false]);
});

test("at a keyboard it prints the line for a client, then takes answers, but none typed ahead", async () => {
  const { atKeyboard, connect, cli, json, has } = site({ files: { ...SOURCES, "docs/a.md": "" } });
  const person = atKeyboard([]);
  await person.next(/Waiting for requests/);
  expect(person.all()).toContain(`"args":["${MAIN}"]`);
  person.type("y\ry");
  const { run, confirm } = await connect();

  const first = await run("rm -rf src");
  await person.next(/Approve\?/);
  person.type("\r");
  await person.next(/\n.*Approve\?/);
  person.type("n\r");
  await person.next(/Note for the agent/);
  person.type("Not src.\r");
  expect(await confirm(first)).toMatchObject({ status: "denied", note: "Not src." });

  const second = await run("rm -r src");
  await person.next(/rm -r src[\s\S]*Approve\?/);
  await cli(["deny", second.approval_id]);
  await person.next(/needs no answer here/);

  const third = await run("rm -rf docs");
  await person.next(/rm -rf docs[\s\S]*Approve\?/);
  person.type("a\r");
  await person.next(/repeat exactly this.*Grant it\?/s);
  expect(await json("grants")).toEqual([]);
  person.type("y\r");
  expect(await confirm(third)).toMatchObject({ status: "done" });
  expect([has("src"), has("docs"), (await json("grants")).length]).toEqual([true, false, 1]);
  person.type("\x03");
  expect(await person.exited).toBe(0);
});
