// What the exec gate and the sandbox cost. The floor is a terminal of the same daemon at level off, which has neither.
import assert from "node:assert";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as pty from "node-pty";
import { interleaved, median, ms, row } from "./figures.js";
import { inThrowawayHome } from "./servers.js";

// The gate costs the same for each file, so the less there is to compile in one, the more it shows.
const PROJECTS = [
  { files: 20, functions: 60 },
  { files: 40, functions: 12 },
];
const EXECS = 200;

function writeProject(workspace, { files, functions: count }) {
  const names = Array.from({ length: files }, (_, index) => `part${index}`);
  const definition = (name) =>
    `int ${name}(char *text, int n) { for (int i = 0; i < n; i++) n += snprintf(text, n, "%d", (int)strlen(text) % (i + 1)); return n; }`;
  for (const name of names) {
    const functions = Array.from({ length: count }, (_, index) => definition(`${name}_${index}`));
    writeFileSync(join(workspace, `${name}.c`), ["#include <stdio.h>", "#include <string.h>", ...functions].join("\n"));
  }
  writeFileSync(join(workspace, "main.c"), "int main(void) { return 0; }\n");
  writeFileSync(
    join(workspace, "Makefile"),
    `CFLAGS = -O2\nmain: main.o ${names.map((name) => `${name}.o`).join(" ")}\n`,
  );
}

async function gatedAndNot({ gate }, command, schedule) {
  const [gated, plain] = [await gate(), await gate("--level", "off")];
  const { enforcement } = await gated("terminal_run", { command: "true" });
  assert(enforcement.includes("sandbox"), "This part needs the exec gate and a sandbox: see `ptygate doctor`.");
  const contenders = [gated, plain].map((call) => async () => {
    const { exit_code, output } = await call("terminal_run", { command, wait_ms: 500_000 });
    assert(exit_code === 0, output);
  });
  return (await interleaved(contenders, schedule)).map(median);
}

export async function build() {
  for (const project of PROJECTS) {
    await inThrowawayHome(async (home) => {
      writeProject(home.workspace, project);
      const [gated, plain] = await gatedAndNot(home, "make -s -B -j2", { rounds: 11, warmUp: 2 });
      const work = `make -j2: ${project.files} files of ${project.functions} functions`;
      row(work, gated / plain, 1.1, "x", `gated ${ms(gated)}, ungated ${ms(plain)}`);
    });
  }
}

export const exec = () =>
  inThrowawayHome(async (home) => {
    const loop = `for i in {1..${EXECS}}; do /bin/true; done`;
    const [gated, plain] = (await gatedAndNot(home, loop, { rounds: 25, warmUp: 5 })).map((total) => total / EXECS);
    row("added to an exec", gated - plain, 1, " ms", `gated ${ms(gated)}, ungated ${ms(plain)}`);
  });

function writeFolders(workspace, count) {
  for (let folder = 0; folder < count; folder++) {
    mkdirSync(join(workspace, `src/part${folder}`), { recursive: true });
    for (let file = 0; file < 20; file++) writeFileSync(join(workspace, `src/part${folder}/${file}.c`), "");
  }
}

export async function start() {
  await startIn(50, "a new confined shell, among 1,000 files");
  await startIn(500, "  among ten times as many");
}

const startIn = (folders, work) =>
  inThrowawayHome(async ({ gate, env, workspace }) => {
    writeFolders(workspace, folders);
    const call = await gate();
    const endings = [];
    async function confined() {
      const { terminal, enforcement } = await call("terminal_open", {});
      assert(enforcement.includes("sandbox"), "This part needs a sandbox: see `ptygate doctor`.");
      endings.push(() => call("terminal_close", { terminal }));
    }
    function bare() {
      const shell = pty.spawn("bash", ["-i"], { cwd: workspace, env });
      endings.push(() => new Promise((resolve) => shell.onExit(resolve) && shell.kill("SIGKILL")));
      return new Promise((resolve) => shell.onData((text) => /[$#] $/.test(text) && resolve()));
    }
    const between = () => endings.pop()();
    const [ours, floor] = (await interleaved([confined, bare], { rounds: 100, warmUp: 20, between })).map(median);
    row(work, ours / floor, 8, "x", `ptygate ${ms(ours)}, bare bash ${ms(floor)}`);
  });
