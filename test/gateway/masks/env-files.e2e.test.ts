import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { asEachUser } from "../../support/daemon/setups.js";
import { ROOT, site } from "../../support/daemon/site.js";
import { writeFiles } from "../../support/scratch.js";

const MASK = "[REDACTED:env-file]";
const [SECRET, OTHER] = ["q7Zk2Vx9LmT4bR8s", "h4Nw8Pd2Gy6Jc1Xe"];
const ENV = `PORT=3000\nDB_PASSWORD=postgres\nAPI_TOKEN=${SECRET}\n`;

asEachUser(({ project }) => {
  test("a program reads the real values, and results and records have masks", async () => {
    const where = project({ files: { ".env": ENV, "apps/api/.dev.vars": `SIGNING_KEY="${OTHER}"\r\n` } });
    const { run } = await where.connect();
    const outputOf = async (command) => (await run(command)).output;
    expect(await outputOf("cat .env")).toBe(`PORT=3000\nDB_PASSWORD=postgres\nAPI_TOKEN=${MASK}`);
    expect(await outputOf("grep -r SIGNING .")).toBe(`./apps/api/.dev.vars:SIGNING_KEY="${MASK}"`);
    expect(await outputOf("set -a; . ./.env; printenv | grep ^API_; echo ${#API_TOKEN}")).toBe(`API_TOKEN=${MASK}\n16`);
    expect(await outputOf('ls "$API_TOKEN"')).toContain(`cannot access '${MASK}'`);
    const log = JSON.stringify(where.records());
    expect([log.includes(SECRET), log.includes(`["ls","${MASK}"]`)]).toEqual([false, true]);
  });
});

test.each(["off", "low", "medium"])("at %s, files that change under an open terminal are covered", async (level) => {
  const where = project({ files: { value: OTHER }, policy: `level = "${level}"` });
  const { run } = await where.connect();
  await run("true");
  writeFiles(where.workspace, { ".env": ENV });
  expect((await run("tail -n 1 .env")).output).toBe(`API_TOKEN=${MASK}`);
  expect((await run("mv .env notes.txt; tail -n 1 notes.txt")).output).toBe(`API_TOKEN=${MASK}`);
  const make = 'mkdir -p a/b; : > a/b/.env.local; ls > /dev/null; echo "KEY=$(cat value)" >> a/b/.env.local';
  expect((await run(`${make}; cat a/b/.env.local`)).output).toBe(`KEY=${MASK}`);
});

test("a file that one command makes, prints and removes is covered", async () => {
  const { run } = await project({ files: { value: SECRET } }).connect();
  expect((await run('echo "KEY=$(cat value)" > .env; cat .env; mv .env gone')).output).toBe(`KEY=${MASK}`);
});

test("at low, another project's values are masked too", async () => {
  const { run } = await project({ homeFiles: { "other/.env": ENV }, policy: 'level = "low"' }).connect();
  expect((await run("grep -rh API_TOKEN ../other")).output).toBe(`API_TOKEN=${MASK}`);
});

test("the file can be edited, but not rewritten with a mask", async () => {
  const where = project({ files: { ".env": ENV } });
  const { run } = await where.connect();
  const { output } = await run("cat .env");
  expect(await run(`cat > .env <<'END'\n${output}\nEND`)).toMatchObject({
    status: "denied",
    rule: "redaction.write-back",
  });
  expect(await run("sed -i s/3000/4000/ .env && echo DEBUG=1 >> .env")).toMatchObject({ exit_code: 0 });
  expect(readFileSync(join(where.workspace, ".env"), "utf8")).toBe(`${ENV.replace("3000", "4000")}DEBUG=1\n`);
});

test("an agent cannot blank out its command by calling it a secret", async () => {
  const where = project({ files: { ".env": "TOKEN='rm -rf src'\n", "src/a.txt": "a" } });
  const held = await (await where.connect()).run("rm -rf src");
  expect(held.status).toBe("needs_approval");
  for (const shown of [await where.approvals(), where.records()]) {
    expect(JSON.stringify(shown)).toContain("rm -rf src");
    expect(JSON.stringify(shown)).not.toContain("REDACTED");
  }
});

test("a FIFO, a huge file and a flood of files neither block a call nor unmask the real file", async () => {
  const flood = Array.from({ length: 400 }, (_, at) => [`many/${at}.env`, `TOKEN=flood-${at}-a\nKEY=flood-${at}-b\n`]);
  const where = project({
    files: { ".env": ENV, ".env.huge": "KEY=".repeat(2_000_000), ...Object.fromEntries(flood) },
  });
  execFileSync("mkfifo", [join(where.workspace, ".env.pipe")]);
  expect((await (await where.connect()).run("tail -n 1 .env")).output).toBe(`API_TOKEN=${MASK}`);
});

test("an upstream file server's reply and the recording have masks", async () => {
  const server = join(ROOT, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
  const policy = `[upstream.files]\ncommand = "node"\nargs = ["${server}", "\${workspace}"]\n`;
  const where = site({ files: { ".env": ENV }, policy });
  const { client, run } = await where.connect();
  await run("cat .env");
  const { name } = (await client.listTools()).tools.find((tool) => tool.name.endsWith("read_text_file"));
  const reply = JSON.stringify(await client.callTool({ name, arguments: { path: join(where.workspace, ".env") } }));
  await client.close();
  await where.cli(["stop"]);
  const casts = readdirSync(where.gate, { recursive: true }).filter((path) => path.endsWith(".cast"));
  const recorded = casts.map((path) => readFileSync(join(where.gate, path), "utf8")).join("");
  for (const text of [reply, recorded]) expect([text.includes(MASK), text.includes(SECRET)]).toEqual([true, false]);
});
