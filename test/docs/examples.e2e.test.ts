// Types each `console` block of a page into a real shell, as its reader would, and compares what comes back.
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { expect, test } from "vitest";
import { escapeRegExp } from "../../src/common/text/escape-regexp.js";
import { lacksSandbox } from "../support/daemon/setups.js";
import { MAIN, ROOT, site } from "../support/daemon/site.js";
import { writeFiles } from "../support/scratch.js";

const PROMPT = /<exit (\d+) in (.*)>/;
const read = (page) => readFileSync(join(ROOT, page), "utf8");

/** A line that ends in an answer, such as "…[s]kip: y", is split into the question and what the reader types. */
const ANSWERED = /^(.*(?:\[s\]kip|\(optional\)): )(.*)$/;

/** The lines must appear in order. `…` stands for any text, and lines that a page leaves out may come between. */
const patternOf = (lines) =>
  new RegExp(lines.map((line) => `^ ?${line.split("…").map(escapeRegExp).join(".*")}$`).join("[\\s\\S]*"), "m");

async function follow(page, text = read(page)) {
  const { home, env, atKeyboard } = site();
  writeFiles(home, { "bin/ptygate": `#!/bin/sh\nexec node "${MAIN}" "$@"\n` });
  Object.assign(env, { PATH: `${home}/bin:${env.PATH}`, PS1: "<exit $? in $PWD>" });
  const shell = atKeyboard(["--norc", "--noediting"], { command: "bash", prefix: [] });
  let [, , cwd] = await shell.next(PROMPT);
  const exitCodes = [];
  for (const [, lead, language, block] of text.matchAll(/(.*)\n\n```(console|toml)\n([\s\S]*?)```/g)) {
    if (language === "toml") appendFileSync(join(cwd, /`(.*)`/.exec(lead)[1]), block);
    for (const step of language === "console" ? block.split(/^\$ /m).slice(1) : []) {
      const [command, ...lines] = step.trimEnd().split("\n");
      const start = shell.all().length;
      shell.type(`${command}\r`);
      for (const [, question, answer] of lines.map((line) => ANSWERED.exec(line)).filter(Boolean)) {
        await shell.next(new RegExp(escapeRegExp(question)));
        shell.type(`${answer}\r`);
      }
      const prompt = await shell.next(PROMPT);
      const output = stripVTControlCharacters(shell.all().slice(start)).replaceAll("\r", "");
      expect(output, command).toMatch(patternOf(lines.filter((line) => line !== "…")));
      exitCodes.push([command, Number(prompt[1])]);
      cwd = prompt[2];
    }
  }
  return { commands: exitCodes.length, failed: exitCodes.filter(([, code]) => code !== 0).map(([command]) => command) };
}

test.skipIf(lacksSandbox())(
  "the tutorial works as written, and only the commands that it has refused fail",
  async () => {
    expect(await follow("docs/tutorial.md")).toEqual({
      commands: read("docs/tutorial.md").match(/^\$ /gm).length,
      failed: ["ptygate run -- rm -rf src", "ptygate run -- 'env git -C . commit -nm wip'"],
    });
  },
);

test("the README's example works as written", async () => {
  const { failed } = await follow("README.md");
  expect(failed).toEqual(["ptygate run -- rm -rf src"]);
});

test("the example of undo works as written", async () => {
  const [introduction] = read("docs/undo.md").split("\n## ");
  expect(await follow("docs/undo.md", introduction)).toEqual({ commands: 5, failed: [] });
});
