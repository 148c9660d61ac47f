import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const SOURCE = join(import.meta.dirname, "../src");
const MODULES =
  "common shell identity policy limits redact audit undo approval sandbox credentials network terminal upstream gateway mcp console daemon cli".split(
    " ",
  );

const moduleOf = (file) => file.split("/")[0];
const files = readdirSync(SOURCE, { recursive: true }).filter((file) => /\.tsx?$/.test(file));
const imports = files.flatMap((file) =>
  [...readFileSync(join(SOURCE, file), "utf8").matchAll(/(import type [^;]*?)?(?:from |import\()"([^"]+)"/g)].map(
    ([found, typeOnly, name]) => ({
      file,
      target: name.startsWith(".") ? join(dirname(file), name).replace(/js$/, "ts") : name,
      isOwn: name.startsWith("."),
      isEager: !typeOnly && !found.includes("import("),
    }),
  ),
);
const importersOf = (isTarget) => [
  ...new Set(imports.filter(({ target }) => isTarget(target)).map(({ file }) => file)),
];

function eagerlyLoadedBy(entry) {
  const loaded = new Set([entry]);
  for (const file of loaded) {
    for (const { target } of imports.filter((other) => other.file === file && other.isEager)) loaded.add(target);
  }
  return loaded;
}

test("imports point up the list of modules, never down", () => {
  expect(readdirSync(SOURCE).sort()).toEqual([...MODULES].sort());
  const rank = (file) => MODULES.indexOf(moduleOf(file));
  expect(imports.filter(({ file, target, isOwn }) => isOwn && rank(target) > rank(file))).toEqual([]);
});

test("only the gateway reaches terminals, apart from the doctor's test of a PTY", () => {
  const callers = importersOf((target) => target.startsWith("terminal/") || target === "node-pty");
  expect(callers.filter((file) => !["terminal", "gateway"].includes(moduleOf(file)))).toEqual([
    "cli/doctor/doctor-command.ts",
  ]);
});

test("only mcp/ serves MCP, and only upstream/ and `ptygate run` are clients of it", () => {
  const modulesOf = (pattern) => [...new Set(importersOf((target) => pattern.test(target)).map(moduleOf))];
  expect(modulesOf(/^@modelcontextprotocol\/(?!client)/)).toEqual(["mcp"]);
  expect(modulesOf(/^@modelcontextprotocol\/client/).sort()).toEqual(["cli", "upstream"]);
});

test("only the gateway reaches upstream servers, apart from the commands that read their pins", () => {
  const callers = importersOf((target) => target.startsWith("upstream/") && target !== "upstream/pins.ts");
  expect(callers.filter((file) => !["upstream", "gateway"].includes(moduleOf(file)))).toEqual([]);
});

test("the daemon loads the MCP client library only for an upstream server", () => {
  const loaded = eagerlyLoadedBy("daemon/main.ts");
  expect(loaded).toContain("upstream/upstream-server.ts");
  expect([...loaded].filter((name) => name.startsWith("@modelcontextprotocol/client"))).toEqual([]);
});

test("of the commands, only `ptygate run` loads the MCP client library", () => {
  expect([...eagerlyLoadedBy("cli/program.ts")].filter((name) => name.startsWith("@modelcontextprotocol/"))).toEqual(
    [],
  );
});

test("the relay loads no library", () => {
  const loaded = eagerlyLoadedBy("cli/main.ts");
  expect(loaded).toContain("cli/relay/relay.ts");
  expect([...loaded].filter((name) => !files.includes(name) && !name.startsWith("node:"))).toEqual([]);
});

test("impersonated code uses neither the thread pool nor the real user id, which stay root", () => {
  const impersonated = files.filter((file) =>
    /^(policy|redact|approval|sandbox|credentials|terminal|upstream|gateway)\//.test(file),
  );
  const textOf = (file) => readFileSync(join(SOURCE, file), "utf8");
  const fromFs = (file) => /import \{([^}]*)\} from "node:fs"/.exec(textOf(file))?.[1].match(/(type )?\w+/g) ?? [];
  const isSafe = (name) => /^(type |constants$|create(Read|Write)Stream$|(?!access|exists)\w+Sync$)/.test(name);
  expect(impersonated.flatMap((file) => fromFs(file).filter((name) => !isSafe(name)))).toEqual([]);
  expect(impersonated.filter((file) => /node:fs\/promises|process\.get[ug]id/.test(textOf(file)))).toEqual([]);
});
