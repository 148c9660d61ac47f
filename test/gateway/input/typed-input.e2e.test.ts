import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { SOURCES } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";

const line = (text) => ({ text, enter: true });

// The last call of each row would delete the throwaway `src`.
const DISGUISES = [
  ["in one call", [line("rm -rf src")]],
  ["ended by LF", [{ text: "rm -rf src\n" }]],
  ["split over calls", [{ text: "r" }, { text: "m -r" }, { text: "f src" }, { keys: ["enter"] }]],
  ["on a second line", [{ text: "true\nrm -rf src\n" }]],
  ["begun after a line that ran", [{ text: "true\nrm -rf " }, line("src")]],
  ["over a continued line", [line("rm \\"), line("-rf src")]],
  ["corrected with backspace", [line("rx\x7fm -rf src")]],
  ["after ctrl+u", [{ text: "echo " }, { keys: ["ctrl+u"] }, line("rm -rf src")]],
  ["after an abandoned quote", [{ text: "echo '\n\x03rm -rf src\n" }]],
  ["finished at the start of the line", [{ text: "m -rf src" }, { keys: ["home"] }, line("r")]],
  ["submitted by ctrl+o", [{ text: "rm -rf src", keys: ["ctrl+o"] }]],
  ["submitted by ctrl+d", [{ text: "rm -rf src", keys: ["ctrl+d", "ctrl+d"] }]],
];

describe.concurrent.each([
  ["the terminal's shell", "true"],
  ["a nested bash", "bash --norc"],
  ["a nested sh", "sh"],
])("typed into %s", (_where, start) => {
  test("a dangerous line is held however it is typed, and ordinary ones run", async () => {
    const { connect, has } = project({ files: SOURCES });
    const { run, send } = await connect();
    await run(start);
    for (const [name, calls] of DISGUISES) {
      for (const call of calls.slice(0, -1))
        expect((await send(call)).status, name).not.toMatch(/approval|error|denied/);
      expect((await send(calls.at(-1))).status, name).toBe("needs_approval");
      await send({ keys: ["ctrl+c"] });
    }
    for (const text of ["for word in a b", "do echo $word$word", "done"]) {
      expect((await send(line(text))).status).not.toBe("needs_approval");
    }
    expect((await send({ ...line("echo 'rm -rf' $((6 * 7))"), wait_for: ["rm -rf 42"] })).output).toContain(
      "rm -rf 42",
    );
    expect(has("src/a.txt")).toBe(true);
  });
});

test.concurrent("an approved line runs once, and recalling it asks again", async () => {
  const { connect, cli, has } = project({ files: SOURCES });
  const { run, send, confirm } = await connect();
  await run("true");
  await send({ text: "rm -rf " });
  const held = await send(line("src"));
  expect((await cli(["approve", held.approval_id])).stdout).toContain("| rm -rf src\n");
  expect(await confirm(held)).toMatchObject({ status: "done", exit_code: 0 });
  expect(has("src")).toBe(false);
  expect(await send({ keys: ["up"], enter: true })).toMatchObject({ status: "needs_approval" });
});

test.concurrent("an approval is void once more was typed on the line", async () => {
  const { connect, approve, has } = project({ files: { ...SOURCES, "docs/a.md": "" } });
  const { run, send, confirm } = await connect();
  await run("true");
  await send({ text: "rm -rf docs" });
  const held = await send({ enter: true });
  await approve(held);
  await send({ text: " src" });
  expect(await confirm(held)).toMatchObject({ code: "stale" });
  expect([has("docs"), has("src")]).toEqual([true, true]);
});

test.concurrent("a harmless start that another program swallowed hides nothing", async () => {
  const { connect, has } = project({ files: SOURCES });
  const { run, send } = await connect();
  await run("read -rn 5 swallowed");
  expect(await send({ text: "echo " })).toMatchObject({ status: "done" });
  expect(await send(line("rm -rf src"))).toMatchObject({ status: "needs_approval" });
  expect(has("src")).toBe(true);
});

test.concurrent.skipIf(lacks("sqlite3"))("SQL typed at a client's prompt is judged, also over two lines", async () => {
  const { run, send } = await project().connect();
  await run("sqlite3 shop.db");
  await send(line("create table orders (id); insert into orders values (7);"));
  await send(line("drop"));
  expect(await send(line("table orders;"))).toMatchObject({ status: "needs_approval" });
  await send({ keys: ["ctrl+c"] });
  await send({ keys: ["ctrl+d"] });
  expect(await run("sqlite3 shop.db 'select id from orders'")).toMatchObject({ output: "7" });
});

test.concurrent.skipIf(lacks("vim"))("text typed into an editor is not a command", async () => {
  const { connect, has } = project({ files: SOURCES });
  const { run, send } = await connect();
  expect(await run("vim -u NONE notes.md")).toMatchObject({ status: "waiting_input" });
  expect(await send({ text: "irm -rf src\nit's a note", keys: ["escape"] })).toMatchObject({ status: "waiting_input" });
  expect(await send({ text: "ZZ" })).toMatchObject({ status: "done", exit_code: 0 });
  expect(await send(line("cat notes.md"))).toMatchObject({ output: "rm -rf src\nit's a note" });
  expect(has("src")).toBe(true);
});

test.concurrent.each([
  ["a password", "read -rs word", "Pa$$w0rd&!x", false],
  ["a passphrase for a real program", "python3 -c 'import getpass; getpass.getpass()'", "two plain words", false],
  ["a command for a script", "./quiet.sh", "touch made", true],
  ["a word for a shell", "stty -echo; sh", "uname", true],
])("with echo off and no exec gate, the log of %s", async (_what, reader, text, isShown) => {
  const files = { "quiet.sh": '#!/bin/bash\nread -rs line; eval "$line"\n' };
  const { connect, records } = project({ files });
  const { run, send } = await connect({ args: ["--level", "low"] });
  expect(await run(reader)).toMatchObject({ status: "waiting_input" });
  await send(line(text));
  expect(records().findLast(({ input }) => input).input).toBe(isShown ? `${text}\r` : "[typed at a password prompt]");
});
