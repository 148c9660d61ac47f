// On a remote host, any program may pose as tmux.
import { expect, test } from "vitest";
import { TmuxControl } from "../../../../src/terminal/backends/tmux/tmux-control.js";
import { TmuxPane } from "../../../../src/terminal/backends/tmux/tmux-pane.js";

async function paneOfMock() {
  const sent = [];
  const exits = [];
  const control = new TmuxControl((lines) => sent.push(...lines.trimEnd().split("\n")));
  const say = (text) => control.receive(Buffer.from(text));
  let answered = 0;
  async function answerAll(line) {
    await new Promise(setImmediate);
    for (; answered < sent.length; answered++) say(`%begin 1 1 1\n${line}\n%end 1 1 1\n`);
  }
  const pane = new TmuxPane(control, "NONCE", { data() {}, exit: (_code, details) => exits.push(details) });
  const made = pane.create({ session: "s", name: "t", argv: ["sh"], size: { cols: 80, rows: 24 }, record: {} });
  await answerAll("%1 1 1 /dev/null");
  await answerAll("");
  await made;
  return { pane, say, exits, answerAll, unanswered: () => sent.slice(answered) };
}

test.each([
  ["%layout-change", /^has-session/],
  ["%client-detached", /^display-message/],
])("a flood of %s costs one query, and one more after its reply", async (notice, query) => {
  const { say, unanswered, answerAll, exits } = await paneOfMock();
  say(`${notice}\n`.repeat(50_000));
  await new Promise(setImmediate);
  expect(unanswered()).toEqual([expect.stringMatching(query)]);
  await answerAll("1");
  await expect.poll(unanswered, { timeout: 60_000 }).toEqual([expect.stringMatching(query)]);
  expect(exits).toEqual([]);
});

test.each([
  ["never answers", 30_000, ({ pane }) => pane.store("shell", {})],
  ["sends a reply of empty lines without end", 300, ({ say }) => say(`%begin 1 1 1${"\n".repeat(1000)}`)],
  ["sends a line without end, byte by byte", 300_000, ({ say }) => say("x")],
])("a remote host that %s loses its connection", async (_, rounds, step) => {
  const mock = await paneOfMock();
  for (let round = 0; round < rounds; round++) step(mock);
  expect(mock.exits).toEqual([{ isLost: true }]);
});

test("keys that tmux had not confirmed when the connection was lost still count as unsent", async () => {
  const { pane, say, answerAll } = await paneOfMock();
  pane.write("arrived");
  await answerAll("");
  pane.write("lost");
  say("%exit\n");
  expect(pane.unsentBytes).toBe(4);
});
