import { describe, expect, test } from "vitest";
import { soakSize } from "../../support/soak.js";
import { BACKENDS, done, numbers, SHELLS, start } from "../../support/terminal-harness.js";

const SECRET = "s3cr3t-Value-0f-the-Variable-91";
const LEAK = /s3cr3t|Variable-91/;
const NOW = { waitMs: 0 };

async function readPages(read, query, wait) {
  const pages = [];
  for (let { cursor } = query; ; ) {
    const page = await read({ ...query, cursor }, { ...NOW, ...wait });
    pages.push(page);
    if (!String(page.hint).includes("There is more")) return pages;
    expect(page.cursor).toBeGreaterThan(cursor);
    cursor = page.cursor;
  }
}

const cursorIn = (hint) => Number(/cursor (\d+)/.exec(hint)[1]);

const isPty = ({ backend }) => backend === "pty";

describe.each(BACKENDS)("on $backend", (target) => {
  test("a flood gives its true first and last lines, while another terminal answers", async () => {
    const flood = await start(target);
    const other = await start(target);
    // Each is several times what is kept. tmux and ssh carry less in a second.
    const last = soakSize(400_000, isPty(target) ? 20_000_000 : 3_000_000);
    const dropped = last * soakSize(5, 8);
    const flooding = flood.run(`until [ -e answered ]; do seq 20000; done; seq ${last}`, { waitMs: 120_000 });
    expect(await other.run("echo ok")).toMatchObject(done("ok"));
    expect(flood.terminal.state).toBe("running");
    flood.touch("answered");
    const outcome = await flooding;
    expect(outcome).toMatchObject(
      done(expect.stringMatching(new RegExp(`^1\n2\n3\n[^]*left out[^]*\n${last - 1}\n${last}$`))),
    );
    expect(Buffer.byteLength(outcome.output)).toBeLessThanOrEqual(8192);
    expect(outcome.dropped_bytes).toBeGreaterThan(dropped);
    expect(await flood.read({ cursor: cursorIn(outcome.hint) })).not.toHaveProperty("dropped_bytes");
    expect((await flood.read({ cursor: 0 })).dropped_bytes).toBeGreaterThan(dropped);
    expect((await flood.read({ view: "since_input" })).output).toMatch(/^1\n2\n/);
    expect((await flood.read({ view: "screen" })).output).toContain(numbers(last - 20, last));
  });

  test("one long line is cut between characters, within the limit in bytes", async () => {
    const text = "日本語🙂".repeat(500);
    const { run, read } = await start(target);
    const { cursor } = await run("true");
    const { output } = await run(`printf ${text}`, { maxBytes: 300 });
    expect(Buffer.byteLength(output)).toBeLessThanOrEqual(300);
    const pages = await readPages(read, { cursor }, { maxBytes: 100 });
    expect(pages.map((page) => page.output).join("")).toBe(text);
    expect(output).not.toContain("\uFFFD");
  });

  test("the five views", async () => {
    const { run, read, type } = await start(target, { files: { ".bashrc": "PS1='$ '" } });
    await run("echo one");
    await type("seq 30\r");
    await read({ view: "screen" }, { waitFor: ["^\\$$"] });
    expect(await read()).toMatchObject(done(""));
    expect(await read({ view: "since_input" })).toMatchObject(done(numbers(1, 30)));
    expect(await read({ view: "tail", lines: 3 })).toMatchObject(done("29\n30\n$ "));
    expect(await read({ view: "history" })).toMatchObject(done(`$ echo one\none\n$ seq 30\n${numbers(1, 30)}\n$ `));
    expect(await read({ view: "screen" })).toMatchObject(done(`${numbers(8, 30)}\n$`));
  });

  test("the screen keeps what was painted before a flood, and the size is the program's", async () => {
    const { run, read, terminal } = await start(target);
    terminal.resize(60, 10);
    expect(await run("stty size")).toMatchObject(done("10 60"));
    const last = soakSize(isPty(target) ? 200_000 : 20_000, 300_000);
    await run(`printf '\\033[?1049h\\033[Hheader\\033[2;10r\\033[2H'; seq ${last}; cat`);
    expect(await read({ view: "screen" })).toMatchObject({ output: `header\n${numbers(last - 7, last)}` });
  });

  test("a recording gets the command in place of the trigger, and no mark", async () => {
    const recorded = [];
    const { run } = await start(target, { onOutput: (bytes) => recorded.push(Buffer.from(bytes)) });
    await run("echo one\necho two");
    const recording = Buffer.concat(recorded).toString();
    expect(recording).toMatch(/echo one\r\necho two\r\n.*\r?one\r\ntwo\r\n/);
    expect(recording).not.toMatch(/7717|__pg/);
  });
});

// What follows happens above the backend, so only the soak repeats it on each.
describe.each(soakSize(BACKENDS.filter(isPty), BACKENDS))("on $backend", (target) => {
  test("the hint of a cut result leads to every line, and reads by cursor repeat", async () => {
    const { run, read } = await start(target);
    const { output, hint } = await run("seq 20000 | sed 's/.*/\\x1b[1m&\\x1b[0m/'");
    const pages = await readPages(read, { cursor: cursorIn(hint) });
    expect([output.split("\n[…")[0], ...pages.map((page) => page.output)].join("\n")).toBe(numbers(1, 20_000));
    expect(await read({ cursor: cursorIn(hint) })).toEqual(pages[0]);
    await expect(read({ cursor: 1e9 })).rejects.toMatchObject({ code: "invalid" });
  });

  test("wait_for matches across chunks and lines, and in output from before the call", async () => {
    const { run, read } = await start(target);
    const slow = "printf 'lis'; sleep .1; printf '\\033[1mtening\\non 80\\n'; sleep .1; echo late; sleep 60";
    expect(await run(slow, { waitFor: ["^listening\\non \\d+$"] })).toMatchObject({
      status: "running",
      matched: "listening\non 80",
    });
    await read({ view: "since_input" }, { waitFor: ["late"] });
    expect(await read({ view: "since_input" }, { ...NOW, waitFor: ["late"] })).toMatchObject({ matched: "late" });
  });

  test("wait_for finds one line in a flood", async () => {
    const { run } = await start(target);
    const line = soakSize(200_000, 500_000);
    expect(await run(`seq ${2 * line}; sleep 60`, { waitFor: [`^${line}$`] })).toMatchObject({ matched: `${line}` });
  });

  test("a wait ends with the command, with quiet, with its time and with cancellation", async () => {
    const { run, read } = await start(target);
    expect(await run("echo hi", { waitFor: ["never"] })).toEqual(expect.not.objectContaining({ matched: "never" }));
    await run("echo a; echo b; sleep 600", { waitFor: ["a"] });
    const forever = { waitMs: 600_000 };
    expect(await read({}, { ...forever, quietMs: 50 })).toMatchObject({ status: "running" });
    expect(await read({}, { waitMs: 20 })).toMatchObject({ status: "running" });
    expect(await read({}, { ...forever, signal: AbortSignal.timeout(20) })).toMatchObject({ status: "running" });
  });

  test("a private key stays masked when its first line has scrolled away", async () => {
    const body = Array.from({ length: 40 }, (_, line) => `MIIEvQ${String(line).padStart(58, "Ab")}`).join("\n");
    const key = ["-----BEGIN", "PRIVATE KEY-----\n"].join(" ") + body;
    const { run, read } = await start(target, { files: { key } });
    const results = [await run("cat key; printf '\\n> '; cat", { maxBytes: 200 })];
    for (const view of ["screen", "tail"]) results.push(await read({ view, lines: 5 }));
    expect(JSON.stringify(results)).not.toContain("MIIEvQ");
  });
});

describe.each(BACKENDS.filter(soakSize(isPty, ({ isLocal }) => isLocal)))("on $backend", (target) => {
  test("a secret is masked in every view, in matched and in prompt, wherever it is cut", async () => {
    const files = { secret: SECRET };
    const { run, read } = await start(target, { files, secrets: [SECRET], cols: 20 });
    const outcome = await run("for i in $(seq 40); do printf %${i}s | tr ' ' .; cat secret; done; echo; cat secret -", {
      maxBytes: 150,
    });
    const results = [outcome, ...(await readPages(read, { cursor: 0 }, { maxBytes: 70 }))];
    for (const view of ["screen", "since_input", "tail", "history"]) {
      for (let maxBytes = 64; maxBytes < 110; maxBytes++) results.push(await read({ view }, { ...NOW, maxBytes }));
    }
    results.push(await read({ view: "since_input" }, { ...NOW, waitFor: ["s3c.*"] }));
    results.push(await read({ view: "since_input" }, { ...NOW, waitFor: ["\\.{40}.*"] }));
    expect(outcome.prompt).toMatch(/redacted/i);
    expect(results.at(-1).matched).toMatch(/redacted/i);
    expect(JSON.stringify(results)).not.toMatch(LEAK);
  });
});

describe.each(BACKENDS.filter(isPty))("on $backend", (target) => {
  test("a command's streams can be read apart", async () => {
    const request = { command: "echo out; echo err >&2; exit 3" };
    const { read, terminal } = await start(target, { request, separateStreams: true });
    await terminal.ended;
    expect(await read({ stream: "stderr" })).toMatchObject({ status: "exited", exit_code: 3, output: "err" });
    expect(await read()).toMatchObject({ output: "out", stderr: "" });
    const together = await start(target);
    await expect(together.read({ stream: "stderr" })).rejects.toThrow(/separate_streams/);
  });
});

// These mostly sleep.
describe.concurrent.each(SHELLS)("$shell on $backend", (target) => {
  test("wait_for never matches the echo", async () => {
    const { run, type, read } = await start(target);
    const wait = { waitFor: ["word.*"] };
    expect(await run("sleep .1; echo word''1", wait)).toMatchObject({ matched: "word1" });
    await read();
    expect(await type("sleep .1; echo word''2\r", wait)).toMatchObject({ matched: "word2" });
    await read();
    await run("printf '> '; read v; sleep .1; echo ${v}3");
    expect(await type("word\r", wait)).toMatchObject({ matched: "word3" });
  });
});

describe.each(SHELLS.filter(isPty))("$shell on $backend", (target) => {
  test("separate streams keep stdout and stderr apart", async () => {
    const { run, type } = await start(target, { separateStreams: true });
    expect(await run("echo out; echo err >&2; false")).toMatchObject({ ...done("out", 1), stderr: "err" });
    expect(await run("seq 100000 >&2")).toMatchObject({
      output: "",
      stderr: expect.stringMatching(/^1\n[\s\S]*100000$/),
    });
    expect(await run("printf 'Name: ' >&2; read v")).toMatchObject({ status: "waiting_input", prompt: "Name: " });
    await type("Ada\r");
    expect(await run("echo ready >&2; sleep 60", { waitFor: ["ready"] })).toMatchObject({ matched: "ready" });
  });
});
