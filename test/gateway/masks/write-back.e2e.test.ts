import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { agentWithShell, BACKEND_ARGS } from "../../support/daemon/backends.js";
import { killDaemon } from "../../support/daemon/human.js";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { site } from "../../support/daemon/site.js";
import { agentOf } from "../../support/daemon/toolset-agent.js";
import { official, proxiedSite, stdio } from "../../support/daemon/upstream.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder } from "../../support/scratch.js";

const MASK = "[REDACTED:password]";
const CONFIG = "port = 1\nurl = postgres://app:s3cr3tPw9@db/main\n";
const LINE = `url = postgres://app:${MASK}@db/main`;
const FILES = {
  "app.conf": CONFIG,
  "sub/app.conf": CONFIG,
  "tests/db.conf": CONFIG,
  "notes.txt": "x\n",
  "docs/guide.md": "x\n",
};
const REFUSED = { status: "denied", rule: "redaction.write-back", hint: expect.stringContaining("sed -i") };
const HEREDOC = `cat > app.conf <<'EOF'\nport = 2\n${LINE}\nEOF`;

const configIn = ({ workspace }) => readFileSync(join(workspace, "app.conf"), "utf8");

const WRITES = [
  HEREDOC,
  `echo "${LINE}" > app.conf`,
  `printf 'port = 2\\n%s\\n' '${LINE}' | tee app.conf`,
  `echo 'other = mysql://root:${MASK}@elsewhere' > app.conf`,
  `cd sub && echo 'other = mysql://root:${MASK}@elsewhere' > app.conf`,
  "sed -i 's|^url.*|url = x://y:\\[REDACTED:password\\]@z|' app.conf",
  `sed -i 's|^url.*|url = x://y:${MASK}@z|' *.conf`,
  `python3 -c "open('app.conf', 'w').write('x://y:${MASK}@z')"`,
  `git apply <<'EOF'\n--- a/app.conf\n+++ b/app.conf\n@@ -1 +1,2 @@\n port = 1\n+x://y:${MASK}@z\nEOF`,
  `cat > fix.py <<'EOF'\nopen('app.conf', 'w').write('x://y:${MASK}@z')\nEOF`,
  `echo '${LINE}' > app.conf.new`,
  `echo '${LINE}' >> app.conf`,
  `grep -c port app.conf; echo 'x://y:${MASK}@z' > "$PWD"/app.conf`,
  `PW='${MASK}'`,
  `git remote add origin 'https://app:${MASK}@db/main'`,
  `sed -i 's|^url.*|${LINE}|' *.conf && cat docs/guide.md`,
  `for f in *.conf; do sed -i 's|^url.*|${LINE}|' "$f"; done; node docs/guide.md`,
  `grep -v '^#' > app.conf <<'EOF'\n${LINE}\nEOF`,
  `find . -name '*.conf' -exec grep -q url {} ';' -exec sed -i 's|^url.*|${LINE}|' {} +`,
  `echo '${LINE}' > tests/db.conf.new`,
  `pushd tests; echo '${LINE}' > ../tests/db.conf`,
  `sed 's|s3.*9|${MASK}|' app.conf > next`,
  `sed -n 's|s3.*9|${MASK}|;w app.conf' sub/app.conf`,
  `awk 'BEGIN { print "x://y:${MASK}@z" > "app.conf" }'`,
  `awk -v OUT=app.conf 'BEGIN { print "${LINE}" > OUT }'`,
  `awk 'BEGIN { print "${LINE}" > ("app" ".conf") }'`,
  `echo '${LINE}' | sort -o app.conf`,
  `echo '${LINE}' | uniq - app.conf`,
  `grep -v '^#' <<< '${LINE}' > app.conf`,
  `printf '%s\\n' GREP=/bin/grep '${LINE}' > app.conf`,
  `echo grep '${LINE}' > app.conf`,
  `git commit --allow-empty -m "$(echo '${LINE}' | tee app.conf)"`,
  `grep "$(echo '${LINE}' > app.conf)" notes.txt`,
  `git log -1 --format='${LINE}' > app.conf`,
  `git log -1 --pretty='format:${LINE}' | tee app.conf`,
  `git log -1 --format='${LINE}' --output=app.conf`,
];

const HARMLESS = [
  "grep -r '\\[REDACTED' .",
  `grep -F '${LINE}' app.conf | wc -l`,
  `find . -name '*.conf' -exec grep -lF '${MASK}' {} +`,
  `echo '${LINE}'`,
  `echo 'Passwords show as ${MASK}.' > notes.txt`,
  `echo '# shown as ${MASK}' >> sub/app.conf`,
  `cat > docs/masks.md <<'EOF'\napp.conf reads:\n${LINE}\nEOF`,
  `mkdir -p test && cat > test/a.test.js <<'EOF'\n// app.conf: ${LINE}\nEOF\nnode test/a.test.js`,
  `sed -i 's/x/${MASK}/' docs/guide.md`,
  `echo 'const MASK = "${MASK}";' > masks.js`,
  `git init -q && git commit -q --allow-empty -m 'Explain ${MASK} in app.conf'`,
  `git commit -q --allow-empty -m "$(cat <<'EOF'\napp.conf reads:\n${LINE}\nEOF\n)" 2>/dev/null`,
  `git commit -q --allow-empty -m "Explain ${MASK} in app.conf, $(date +%F)"`,
  `git grep -F '${LINE}' > hits.txt`,
  `awk 'index($0, "${MASK}")' app.conf | sort -r | uniq -c`,
  `sed 's|${MASK}|X|' app.conf`,
  "sed -i 's/port = 1/port = 3/' sub/app.conf",
  "sed -E 's/:[^:]*@/:[REDACTED]@/' app.conf | tee app.example",
  "sed -n '/\\[REDACTED:password\\]/p' app.conf",
  `awk 'index($0, "${MASK}")' app.conf`,
  `echo '${LINE}' | diff - app.conf`,
  `echo 'It shows as ${MASK}' >> notes.txt && git add app.conf notes.txt`,
  `sed -i 's|^url.*|${LINE}|' docs/*.md`,
];

test.concurrent.each(["off", "medium"])("at %s a mask is not written back, and text about masks is", async (level) => {
  const where = project({ files: FILES });
  const { run, check, call } = await where.connect({ args: ["--level", level] });
  expect((await run("cat app.conf")).output).toContain(LINE);
  for (const command of WRITES) {
    expect([await check(command), await run(command)], command).toMatchObject(["deny", REFUSED]);
  }
  expect(await call("terminal_open", { command: HEREDOC })).toMatchObject(REFUSED);
  expect(await call("terminal_open", { env: { URL: LINE } })).toMatchObject(REFUSED);
  for (const command of HARMLESS) {
    expect([await check(command), await run(command)], command).toMatchObject(["allow", { status: "done" }]);
  }
  expect(configIn(where)).toBe(CONFIG);
  const denials = where.records().filter(({ decision, rules }) => decision === "deny" && rules[0].id === REFUSED.rule);
  expect(denials).toHaveLength(WRITES.length + 2);
});

test.concurrent("it is refused to a client that never saw it, and after a restart", async () => {
  const where = site({ files: FILES });
  const first = await where.connect();
  expect(await first.run(HEREDOC)).toMatchObject({ ...REFUSED, reason: expect.stringContaining("app.conf") });
  const copy = `echo '${LINE}' > copy.conf`;
  await first.run(`${copy}; cat copy.conf`);
  expect(await first.check(copy)).toBe("allow");
  await first.run("cat app.conf");
  await killDaemon(where);
  await first.client.close();
  expect(await (await where.connect({ args: ["--name", "other"] })).run(copy)).toMatchObject(REFUSED);
  expect(configIn(where)).toBe(CONFIG);
});

test.concurrent("what was shown in one workspace does not count in another", async () => {
  await (await project({ files: FILES }).connect()).run("cat app.conf");
  const { run } = await project().connect();
  expect(await run(`node -e 'console.log("${LINE}")'`)).toMatchObject({ output: LINE });
});

test.concurrent.skipIf(lacksSandbox())("a verdict reveals nothing about a file that the sandbox hides", async () => {
  const where = project({ files: FILES, homeFiles: { ".ssh/present": CONFIG } });
  const outside = scratchFolder();
  writeFileSync(join(outside, "present"), CONFIG);
  symlinkSync(outside, join(where.workspace, "link"));
  const { run, call } = await where.connect();
  await run("cat app.conf; cp app.conf /tmp/copy");
  const rulesFor = async (path) =>
    (await call("policy_check", { command: `node -e '"${MASK}" // notes.txt ${path}'` })).rules;
  for (const folder of [join(where.home, ".ssh"), "link", outside])
    expect(await rulesFor(`${folder}/present`), folder).toEqual(await rulesFor(`${folder}/absent`));
  expect(await rulesFor("/tmp/copy")).toMatchObject([{ reason: expect.stringContaining("real one in /tmp/copy") }]);
});

describe.concurrent.each(BACKEND_ARGS.filter(({ place }) => ["pty", "ssh"].includes(place)))("over $place", (place) => {
  test("a mask is not run, nor typed in parts to a shell or a program", async () => {
    const agent = await agentWithShell(place);
    writeFileSync(join(agent.workspace, "app.conf"), CONFIG);
    await agent.run("cat app.conf");
    expect(await agent.run(`echo 'x://y:${MASK}@z' > app.conf`)).toMatchObject(REFUSED);
    expect(await agent.run(`echo 'It shows as ${MASK}' > README.md`)).toMatchObject({ exit_code: 0 });
    await agent.send({ text: "echo 'x://y:[REDAC", wait_ms: 0 });
    expect(await agent.send({ text: "TED:password]@z' > app.conf", enter: true })).toMatchObject(REFUSED);
    await agent.send({ keys: ["ctrl+c"] });
    await agent.run("echo ready; cat > app.new", { wait_ms: 1000 });
    await agent.send({ text: "url = postgres://app:[RED", wait_ms: 0 });
    expect(await agent.send({ text: "ACTED:password]@db" })).toMatchObject(REFUSED);
    expect(configIn(agent)).toBe(CONFIG);
  });
});

test.concurrent.skipIf(lacks("vim"))("an editor accepts a mask only in a file without the secret", async () => {
  const { call, send } = await project({ files: FILES }).connect();
  for (const [name, isRefused] of [
    ["app.conf", true],
    ["notes.txt", false],
  ]) {
    const { terminal } = await call("terminal_open", { command: `vim -u NONE ${name}` });
    await call("terminal_read", { terminal, view: "screen", wait_for: [name] });
    expect((await send({ terminal, text: `ccnow ${MASK}` })).rule === REFUSED.rule).toBe(isRefused);
  }
});

test.concurrent("a compatible toolset refuses it", async () => {
  const where = site({ files: FILES });
  const agent = await agentOf(where, "pty");
  const session_id = await agent.call("pty_spawn", { command: "bash" });
  const answer = await agent.fail("pty_write", { session_id, data: `echo '${LINE}' > app.conf\n` });
  expect(JSON.stringify(answer)).toContain("would replace the real one");
  expect(configIn(where)).toBe(CONFIG);
});

test.concurrent("an upstream server is not sent it to write", async () => {
  const place = proxiedSite(undefined, { files: FILES });
  place.configure({ upstream: { fs: stdio(official("filesystem"), place.workspace) } });
  const agent = await place.connect();
  const path = join(place.workspace, "app.conf");
  const content = (await agent.raw("fs__read_text_file", { path })).content[0].text;
  expect(content).toContain(LINE);
  expect(await agent.json("fs__write_file", { path, content })).toMatchObject(REFUSED);
  const edits = [{ oldText: "port = 1", newText: `x://y:${MASK}@z` }];
  expect(await agent.json("fs__edit_file", { path, edits })).toMatchObject(REFUSED);
  const document = { path: join(place.workspace, "docs/new.md"), content };
  expect((await agent.raw("fs__write_file", document)).isError).toBeUndefined();
  expect((await agent.raw("fs__search_files", { path: place.workspace, pattern: LINE })).isError).toBeUndefined();
  expect(configIn(place)).toBe(CONFIG);
});
