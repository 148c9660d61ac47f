import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { BACKEND_ARGS, done, PATIENT, siteWithHost } from "../../support/daemon/backends.js";
import { site } from "../../support/daemon/site.js";

const policy = `level = "low"
[[rule]]
id = "test.touch"
decision = "ask"
program = "touch"
reason = "It represents a dangerous command."
`;

async function inNestedShell({ args }, command = "sh") {
  const where = args.kind ? await siteWithHost({ policy }) : site({ policy });
  const { call } = await where.connect();
  const open = () => call("terminal_open", { ...args, name: "t", cwd: where.workspace });
  const read = (more) => call("terminal_read", { terminal: "t", ...more });
  const send = (more) => call("terminal_send", { terminal: "t", wait_ms: 30_000, ...more });
  const { session } = await open();
  expect(await call("terminal_run", { terminal: "t", command })).toMatchObject({ status: "waiting_input" });
  const rejoins = () => where.records().filter(({ state }) => state === "left" || state === "rejoined").length;
  return {
    ...where,
    send,
    async loseConnection(expect) {
      const before = rejoins();
      if (args.kind) where.host.cut();
      else execFileSync("tmux", ["-S", join(where.gate, "run/tmux.sock"), "detach-client", "-s", session]);
      await expect.poll(rejoins, PATIENT).toBeGreaterThan(before);
      await read({ wait_ms: 0 });
    },
    async restart() {
      await where.cli(["stop"]);
      if (args.kind) await open();
      await read({ wait_ms: 0 });
    },
  };
}

describe.concurrent.each(BACKEND_ARGS.filter(({ args }) => args.backend || args.persistent))(
  "rejoining $place",
  (backend) => {
    test("a line that is split around a lost connection is judged as one line, and a harmless one runs", async ({
      expect,
    }) => {
      const { send, loseConnection, has } = await inNestedShell(backend);
      await send({ text: "echo who" });
      await loseConnection(expect);
      expect(await send({ text: "le", enter: true, wait_for: ["^whole$"] })).toMatchObject({ matched: "whole" });
      await send({ text: "tou" });
      await loseConnection(expect);
      expect(await send({ text: "ch ran", enter: true })).toMatchObject({
        status: "needs_approval",
        rule: "test.touch",
      });
      expect(has("ran")).toBe(false);
    });

    test.each([
      ["a shell", "sh"],
      ["a program that is not known", "printf '> '; cat"],
    ])("a line for %s that an earlier daemon began is asked about, until it is dropped", async (_, command) => {
      const { send, restart, has } = await inNestedShell(backend, command);
      await send({ text: "tou" });
      await restart();
      await send({ text: "ch " });
      expect(await send({ text: "ran", enter: true })).toMatchObject({
        status: "needs_approval",
        rule: "judge.edited",
      });
      await send({ keys: ["ctrl+c"] });
      expect(await send({ text: "echo ok", enter: true, wait_for: ["^ok$"] })).toMatchObject({ matched: "ok" });
      expect(has("ran")).toBe(false);
    });

    test("a program that nobody has typed to is answered with no question, and so is the shell after one", async () => {
      const { send, restart } = await inNestedShell(backend, "printf 'Go on? '; head -1 >/dev/null");
      await restart();
      expect(await send({ text: "y", enter: true })).toMatchObject({ status: "done" });
      await restart();
      expect(await send({ text: "echo ok", enter: true })).toMatchObject(done("ok"));
    });
  },
);
