import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { renderMessage } from "../../../src/common/advice.js";
import { hintOf } from "../../../src/gateway/rule-hints.js";
import { toolsetNamed } from "../../../src/mcp/toolsets/toolset-named.js";
import { namesOfTool } from "../../../src/policy/tool-names.js";
import { ROOT } from "../../support/daemon/site.js";
import { CONFIRM, CORE_WORDS } from "../../support/daemon/toolset-agent.js";

const COMPATIBLE = ["pty", "sessions", "control", "tmux"];
const core = toolsetNamed("core");
const read = (path) => readFileSync(join(ROOT, path), "utf8");

test("the core's list of tools fits in 8 KB", () => {
  expect(Buffer.byteLength(JSON.stringify({ tools: core.tools.map((tool) => tool.listing()) }))).toBeLessThanOrEqual(
    8000,
  );
});

test.each(COMPATIBLE)("each tool of %s wraps a core tool, names none, and is in its page", (name) => {
  const { tools, instructions } = toolsetNamed(name);
  const coreNames = core.tools.map((tool) => tool.name);
  expect(tools.filter((tool) => !namesOfTool(tool.name).some((one) => coreNames.includes(one)))).toEqual([]);
  expect(tools.map((tool) => tool.name)).toContain(CONFIRM);
  expect(JSON.stringify([instructions, tools.map((tool) => tool.listing())])).not.toMatch(CORE_WORDS);
  const pages = readdirSync(join(ROOT, "docs")).filter((page) => page.startsWith("moving-from-"));
  expect(pages.filter((page) => read(`docs/${page}`).includes(`"--toolset", "${name}"`))).toHaveLength(1);
});

test("a shipped rule's hint names no core tool in another toolset", () => {
  const files = readdirSync(join(ROOT, "policies"), { recursive: true }).filter((file) => file.endsWith(".toml"));
  const hints = files.flatMap((file) => [...read(`policies/${file}`).matchAll(/^hint = "(.*)"$/gm)]);
  const rendered = hints.map(([, hint]) => renderMessage(hintOf({ hint }), { ctrlC: "C-c" }));
  expect(hints.length).toBeGreaterThan(20);
  expect(rendered.filter((hint) => CORE_WORDS.test(hint) || hint.includes("ctrl+c"))).toEqual([]);
});

test("a message names a core tool only through a placeholder", () => {
  const sources = readdirSync(join(ROOT, "src"), { recursive: true }).filter((file) =>
    /^(approval|gateway|limits|sandbox|terminal|upstream)\/.*\.ts$/.test(file),
  );
  const code = sources
    .flatMap((file) => read(`src/${file}`).split("\n"))
    .filter((line) => !/^\s*(\/[/*]|\*)/.test(line));
  expect(code.length).toBeGreaterThan(1000);
  // A string that is only a tool's name identifies it, and is no message.
  expect(code.filter((line) => CORE_WORDS.test(line.replace(/"\w+"/g, "")))).toEqual([]);
});

test("a user's hint is passed on as it is", () => {
  const hint = "Use terminal_read, then ctrl+c.";
  expect(renderMessage(hintOf({ hint }), { read: "look", ctrlC: "C-c" })).toBe(hint);
});

const skill = read("skills/ptygate/SKILL.md");
const examples = [...skill.matchAll(/```\n(.*?)\n```/gs)].flatMap(([, block]) => block.split("\n"));

test("the skill is shipped, with its front matter and an example of every core tool", () => {
  expect(skill).toMatch(/^---\n+name: ptygate\ndescription: [^\n:]{20,1024}\n---\n/);
  expect(JSON.parse(read("package.json")).files).toContain("skills");
  expect(new Set(examples.map((line) => line.split(" ")[0]))).toEqual(new Set(core.tools.map((tool) => tool.name)));
});

test.each(examples)("the skill's %s is a valid call", async (line) => {
  const [, name, args] = /^(\w+) (.*)$/.exec(line);
  const answerOf = (method) => async (_call, given) =>
    method === "refuse" ? { status: "error", message: given.message } : { status: "done" };
  const gateway = new Proxy({}, { get: (_, method) => answerOf(method) });
  const tool = core.tools.find((one) => one.name === name);
  expect((await tool.call({ gateway, dialog() {} }, JSON.parse(args))).value).toEqual({ status: "done" });
  expect((await tool.call({ gateway, dialog() {} }, { ...JSON.parse(args), wrong: 1 })).isError).toBe(true);
});
