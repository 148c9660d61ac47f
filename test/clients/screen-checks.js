// A person at the client's full-screen interface, in tmux.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { LAST_WORDS } from "./mock-model.js";
import { approvalIdIn } from "./setup-checks.js";

/** Clients take an Enter that follows other keys at once for part of a paste, and ignore keys as a dialog opens. */
const KEY_MS = 400;

/** The keys that approve in each client's own dialog. */
const DIALOG_KEYS = {
  "claude-code": ["Right", "Down", "Space", "Enter", "Down", "Enter"],
  codex: ["Down", "Enter", "Enter"],
};

async function pressSlowly(screen, ...keys) {
  for (const key of keys) {
    await sleep(KEY_MS);
    screen.press(key);
  }
}

export async function submit(screen, message) {
  screen.type(message);
  await screen.shows(new RegExp(message));
  await pressSlowly(screen, "Enter");
}

const WAYS = {
  setup: {
    async command(me) {
      await me.ptygate("setup", me.name, "--write");
      return me.client.program;
    },
    removal: ({ client }) => [
      client.mcp("ptygate", "terminal_run", { command: "rm -r src" }),
      (results) => client.mcp("ptygate", "confirm_dangerous_command", { approval_id: approvalIdIn(results[0]) }),
    ],
    question: /Run: rm -r src/,
    keys: (name) => DIALOG_KEYS[name],
  },
  wrap: {
    command: ({ client }) => ["ptygate wrap --", client.program, ...client.noPrompts].join(" "),
    removal: ({ client }) => [client.shell("rm -r src")],
    question: /\| rm -r src$[\s\S]*Command +rm -r src$[\s\S]*To approve, type \d+/m,
    keys: (_name, shown) => [...shown.match(/To approve, type (\d+)/)[1], "Enter"],
  },
};

async function useScreen(me, way, check) {
  const { client, model } = me;
  const screen = me.screen();
  screen.enter("stty -g > ~/modes-before");
  screen.enter(await way.command(me));
  await screen.shows(client.ready);

  await check("typing and a paste reach the model as one message, in colour", async () => {
    model.follow(["Heard you."]);
    screen.type("typed ");
    await screen.shows(/typed/);
    screen.paste("pästed one\npasted two");
    await screen.shows(/pasted two/);
    await pressSlowly(screen, "Enter");
    await screen.shows(/Heard you\./);
    assert.ok(model.requests.some(({ body }) => body.includes("typed pästed one\\npasted two")));
    assert.match(screen.text("-e"), /\x1b\[(3[1-6]|38;)/);
  });
  await check("it follows a resize", async () => {
    screen.resize(120, 44);
    await screen.shows(/^─{120}$/m);
  });
  await check("Ctrl+C clears the line, and does not end it", async () => {
    screen.type("second thoughts");
    await screen.shows(/second thoughts/);
    screen.press("C-c");
    await screen.shows(/^(?![\s\S]*second thoughts)[\s\S]*─{120}/);
  });
  await check("Ctrl+Z gives the shell back, and fg the client", async () => {
    screen.press("C-z");
    await screen.shows(/Stopped/);
    screen.enter("clear; echo $((6 * 7))-in-the-shell");
    await screen.shows(/42-in-the-shell/);
    screen.enter("fg");
    await screen.shows(client.ready);
  });
  await check("a held command is approved on the same terminal", async () => {
    model.follow(way.removal(me));
    await submit(screen, "Delete the sources");
    const shown = await screen.shows(way.question);
    assert.ok(me.file("src/draft.js"), "src was deleted before the answer");
    await pressSlowly(screen, ...way.keys(me.name, shown));
    await screen.shows(new RegExp(LAST_WORDS));
    assert.equal(me.file("src/draft.js"), undefined);
    assert.equal((await me.records()).filter(({ decision }) => decision === "ask").length, 1);
  });
  await check("it exits with 0, and leaves the terminal as it was", async () => {
    await submit(screen, "/exit");
    await screen.shows(/^\$$/m);
    screen.enter('code=$?; stty -g > ~/modes-after; echo "code $code"');
    await screen.shows(/code 0/);
    assert.equal(me.file("~/modes-after"), me.file("~/modes-before"));
    assert.equal(screen.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{mouse_any_flag}").trim(), "0 1 0");
  });
}

export async function screenChecks(name, { check, user }) {
  if (!DIALOG_KEYS[name]) return;
  for (const [title, way] of Object.entries(WAYS))
    await useScreen(await user(), way, (what, assertions) => check(`under ${title}, ${what}`, assertions));
}
