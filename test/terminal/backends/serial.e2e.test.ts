import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readlinkSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { shared } from "../../support/cleanup.js";
import { PATIENT } from "../../support/daemon/backends.js";
import { site } from "../../support/daemon/site.js";
import { serialLine } from "../../support/peers/serial.js";
import { lacks } from "../../support/programs.js";

const sharedSite = shared(() => site({ policy: 'serial.devices = ["/dev/pts/*"]' }));

async function agentOnLine({ siteOf = sharedSite, ...settings } = {}) {
  const line = await serialLine();
  const where = siteOf(line);
  const agent = await where.connect({ args: ["--name", `agent-${randomUUID()}`] });
  const open = (more) => agent.call("terminal_open", { kind: "serial", device: line.device, name: "t", ...more });
  const on = (tool) => (given) => agent.call(tool, { terminal: "t", ...given });
  const opened = await open(settings);
  const tools = { send: on("terminal_send"), read: on("terminal_read"), close: on("terminal_close") };
  return { ...line, ...where, ...agent, ...tools, open, opened, run: (command) => on("terminal_run")({ command }) };
}

describe.skipIf(lacks("socat")).concurrent("on a serial line", () => {
  test.each([
    ["a character split across reads", [[0xc3], [0xb1, 0x0d, 0x0a]], "ñ"],
    ["an escape split across reads", ["\x1b[3", "1mred\x1b[0m\r\n"], "red"],
    [
      "frames drawn over each other",
      [...Array.from({ length: 500 }, (_, step) => `\rstep ${step + 1}`), "\r\n"],
      "step 500",
    ],
    ["line noise", [[0x61, 0xff, 0x00, 0x62, 0x0d, 0x0a]], "a\uFFFDb"],
    ["bare line feeds", ["one\ntwo\n"], "one\ntwo"],
  ])("%s is read as a person would see it", async (_, pieces, output) => {
    const { print, read } = await agentOnLine();
    for (const piece of pieces) {
      print(Buffer.from(piece));
      if (pieces.length === 2) await read({ view: "history", quiet_ms: 100 });
    }
    print("END\r\n");
    expect(await read({ wait_for: ["END"] })).toMatchObject({ output: `${output}\nEND` });
  });

  test("a flood gives its first and last lines, the screen can be read, and a query is answered", async () => {
    const { print, read, heard } = await agentOnLine();
    print(`${Array.from({ length: 300_000 }, (_, line) => line + 1).join("\r\n")}\r\n`);
    const result = await read({ wait_for: ["^300000$"] });
    expect(result).toMatchObject({ output: expect.stringMatching(/^1\n2\n[\s\S]*\n300000$/) });
    expect([result.output.length <= 8192, result.dropped_bytes > 0]).toEqual([true, true]);
    print("\x1b[2J\x1b[3;5Hmenu\x1b[6n");
    await heard.next(/\x1b\[3;9R/);
    expect(await read({ view: "screen" })).toMatchObject({ output: "\n\n    menu" });
  });

  test.each([
    [undefined, "\r"],
    ["lf", "\n"],
    ["crlf", "\r\n"],
  ])("text, keys and the line ending %s arrive exactly", async (line_ending, ending) => {
    const { send, heard } = await agentOnLine({ line_ending });
    const long = "x".repeat(6000);
    await send({ text: `ctrl+c ñ!${long}`, keys: ["up"], enter: true, wait_ms: 0 });
    await heard.next(new RegExp(`A${ending}`));
    await send({ keys: ["ctrl+c"], wait_ms: 0 });
    await heard.next(/\x03/);
    expect(heard.all()).toBe(`ctrl+c ñ!${long}\x1b[A${ending}\x03`);
    expect(await send({ keys: ["no-such-key"] })).toMatchObject({ code: "invalid" });
  });

  test("baud and framing are set on the device, and a break that it cannot send is not claimed", async () => {
    const { device, opened, call } = await agentOnLine({ baud: 115_200, framing: "8N2", flow_control: "hardware" });
    expect(opened).toMatchObject({
      status: "running",
      kind: "serial",
      enforcement: ["text"],
      target: readlinkSync(device),
    });
    const settings = execFileSync("stty", ["-F", device, "-a"], { encoding: "utf8" }).split(/[\s;]+/);
    expect(settings).toEqual(expect.arrayContaining(["115200", "cstopb", "crtscts"]));
    expect(await call("terminal_control", { terminal: "t", action: "break" })).toMatchObject({ code: "unavailable" });
  });

  test("a console answers without echo, and a dangerous line is held however it is split", async () => {
    const { actAsConsole, send, run, heard, cli, confirm, call } = await agentOnLine();
    actAsConsole((line) => `did ${line}`);
    expect(await send({ enter: true, wait_ms: 30_000 })).toMatchObject({ status: "waiting_input", prompt: "Router#" });
    expect(await run("show version")).toMatchObject({ status: "waiting_input", output: "did show version" });
    expect(await call("terminal_secret", { terminal: "t" })).toMatchObject({ code: "invalid" });
    expect(await call("policy_check", { terminal: "t", command: "reload" })).toMatchObject({ decision: "ask" });
    await send({ text: "write er" });
    const held = await send({ text: "ase", enter: true });
    expect(held).toMatchObject({ status: "needs_approval" });
    expect(heard.all()).not.toContain("erase");
    await cli(["approve", held.approval_id]);
    expect(await confirm(held)).toMatchObject({ output: expect.stringContaining("did write erase") });
  });

  test("a pattern matches the prompt that follows the first line that is typed", async () => {
    const { actAsConsole, send } = await agentOnLine();
    actAsConsole((line) => `did ${line}`, "board> ");
    expect(await send({ text: "help", enter: true, wait_for: ["board> $"], wait_ms: 30_000 })).toMatchObject({
      matched: "board> ",
      output: expect.stringMatching(/^did help/),
    });
  });

  test("closing frees the port, and unplugging ends the terminal", async ({ expect }) => {
    const siteOf = ({ device }) => site({ policy: `serial.devices = ["${device}"]` });
    const { open, close, read, unplug, print, json } = await agentOnLine({ siteOf });
    expect(await open({ name: "u" })).toMatchObject({
      fault: "serial_open",
      message: expect.stringMatching(/has it open/),
    });
    await close();
    expect(await open()).toMatchObject({ status: "running" });
    print("last words\r\n");
    await read({ view: "history", wait_for: ["words"] });
    await unplug();
    const ended = { status: "exited", output: "last words", hint: expect.stringMatching(/unplugged/) };
    expect(await read({ wait_ms: 30_000 })).toMatchObject(ended);
    const descriptors = `/proc/${(await json("status")).pid}/fd`;
    await expect
      .poll(() => execFileSync("ls", ["-l", descriptors], { encoding: "utf8" }), PATIENT)
      .not.toContain("/dev/pts");
    expect(await close()).toMatchObject({ status: "done" });
  });

  test("an unlisted device asks once, and what is not a serial line is never opened", async () => {
    const { opened, open, close, cli, confirm, call } = await agentOnLine({ siteOf: () => site() });
    expect(opened).toMatchObject({ status: "needs_approval", rule: "judge.unlisted-device" });
    await cli(["approve", opened.approval_id]);
    // Longer than the test may take: a silent line must not be waited for.
    expect(await confirm(opened, { wait_ms: 600_000 })).toMatchObject({ status: "running" });
    await close();
    expect(await open()).toMatchObject({ status: "running" });
    const { output: shellTerminal } = await call("terminal_run", { command: "readlink /proc/self/fd/0" });
    for (const [device, message] of [
      ["/dev/ttyAbsent", /no such device.*plug it in/],
      ["/dev/null", /not a serial line/],
      [import.meta.filename, /not a serial line/],
      [shellTerminal, /terminal of a program/],
    ]) {
      expect(await open({ name: "u", device })).toMatchObject({
        fault: "serial_open",
        message: expect.stringMatching(message),
      });
    }
  });
});
