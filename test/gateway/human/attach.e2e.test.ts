import { once } from "node:events";
import { expect, test } from "vitest";
import { eventually, filesContaining, inWindow, killDaemon, SECRET, stopDaemon } from "../../support/daemon/human.js";
import { project } from "../../support/daemon/projects.js";
import { site, transcript } from "../../support/daemon/site.js";
import { soakSize } from "../../support/soak.js";

const ESCAPE = "\x1d";

let terminalCount = 0;

async function withTerminal(place = project()) {
  const agent = await place.connect();
  const name = `work${++terminalCount}`;
  const { terminal } = await agent.call("terminal_open", { name, cols: 100, rows: 30 });
  const run = (command, more) => agent.run(command, { terminal, ...more });
  const listing = async () => (await agent.call("terminal_list")).terminals[0];
  return { place, agent, terminal, name, run, listing, holder: async () => (await listing()).holder };
}

test.concurrent("a human sees the screen, watches live, types beside the agent, takes the keyboard and gives it back", async () => {
  const { place, run, holder, listing, name } = await withTerminal();
  await run("echo before-$((1+1))");
  const window = inWindow(place, ["attach", name]);
  await window.shows(/before-2[\s\S]*Ctrl\+\] then t take/);
  await run("printf '\\033[31mlive-%s\\033[0m 漢字 end\\n' 3");
  await window.shows(/live-3 漢字 end/);
  const row = window.rows().findIndex((text) => text.startsWith("live-3"));
  expect(window.emulator.buffer.active.getLine(row).getCell(0).getFgColor()).toBe(1);

  window.type("echo mine-$((2+2))\r");
  await window.shows(/mine-4/);
  window.type(`${ESCAPE}t`);
  await window.shows(/has the keyboard/);
  expect(await run("echo no")).toMatchObject({ status: "error", code: "busy" });
  window.type(`${ESCAPE}g`);
  await eventually(holder).toBe("agent");
  expect((await run("echo yes")).output).toBe("yes");

  window.type(`${ESCAPE}t${ESCAPE}q`);
  await window.shows(/The agent has the keyboard[\s\S]*restored, code 0/);
  expect(await listing()).toMatchObject({ holder: "agent", watchers: 0 });
  expect(place.records().filter(({ type }) => type === "input")).toMatchObject([
    { by: expect.any(String), via: "cli", submitted: "echo mine-$((2+2))\n" },
  ]);
});

test.concurrent("attaching takes a terminal that was handed to a human, and a lost connection keeps it", async () => {
  const { place, agent, terminal, run, holder, listing, name } = await withTerminal();
  await agent.call("terminal_control", { terminal, action: "handoff", to: "human" });
  const window = inWindow(place, ["attach", terminal]);
  await window.shows(/has the keyboard/);
  expect(await agent.call("terminal_control", { terminal, action: "takeover" })).toMatchObject({ code: "busy" });

  expect((await place.cli(["attach", terminal])).stderr).toContain("still a human's");
  window.signal("KILL");
  await eventually(listing).toMatchObject({ holder: "human", watchers: 0 });
  expect((await place.cli(["ls"])).stdout).toMatch(new RegExp(`${name} .*human \\(\\w+\\)[^]*--give-back`));
  expect((await place.cli(["attach", "--give-back", name])).code).toBe(0);
  expect([await holder(), (await run("echo back")).output]).toEqual(["agent", "back"]);
});

test.concurrent("a human who is attached gets a handoff at once", async () => {
  const { place, agent, terminal } = await withTerminal();
  const window = inWindow(place, ["attach", terminal]);
  await window.shows(/beside the agent/);
  await agent.call("terminal_control", { terminal, action: "handoff", to: "human" });
  await window.shows(/has the keyboard/);
});

test.concurrent("--watch types nothing and takes nothing", async () => {
  const { place, run, holder, name } = await withTerminal();
  const window = inWindow(place, ["attach", "--watch", name]);
  await window.shows(/Only watching/);
  window.type(`echo no\r${ESCAPE}t`);
  await window.shows(/You only watch/);
  expect([await holder(), (await run("echo yes")).output]).toEqual(["agent", "yes"]);
  window.type("q");
  await window.shows(/restored, code 0/);
  expect(place.records().filter(({ type }) => type === "input")).toEqual([]);
});

const HOSTILE = String.raw`printf '\033]52;c;aGk=\a\033]0;title\a\033[6n\033[c\033[>q\033P$qm\033\\\033[21t\033[?1000h\033[?1004h\302\2336n\033[99;1H%s\n' over-$((1+1)); read -rs -t 0.3 -d '' _`;
const NOT_DRAWING = /\x1b[\]P]|\x1b\[[?>]?[\d;]*[ncqt]|\x1b\[\?100\dh|[\x07\x80-\x9f]/;

test.concurrent("no query, clipboard, title or mouse mode reaches the human's terminal, on a screen or a pipe", async () => {
  const { place, run, name } = await withTerminal();
  const window = inWindow(place, ["attach", name]);
  const piped = transcript();
  const watcher = place.start(["attach", "--watch", name]);
  watcher.stdout.setEncoding("utf8").on("data", piped.add);
  await Promise.all([window.shows(/beside/), once(watcher.stderr, "data")]);
  await run(HOSTILE);
  await Promise.all([window.shows(/over-2/), piped.next(/over-2/)]);
  expect(window.rows().at(-1)).toContain("Ctrl+]");
  window.type(`${ESCAPE}q`);
  await window.shows(/restored/);
  for (const seen of [window.raw.all(), piped.all()]) expect(seen.match(NOT_DRAWING)?.[0]).toBeUndefined();
  expect(place.records().filter(({ type }) => type === "input")).toEqual([]);
});

test.concurrent.for([
  ["a signal", ({ window }) => window.signal("TERM"), /restored, code 143/],
  ["the terminal's end", ({ place, name }) => place.cli(["kill", name]), /has ended[\s\S]*restored, code 0/],
  ["the daemon's death", ({ place }) => killDaemon(place), /has stopped[\s\S]*restored, code 1/, site],
])("the human's terminal is restored after %s", async ([, end, words, open = project]) => {
  const { place, run, name } = await withTerminal(open());
  const window = inWindow(place, ["attach", name]);
  await run("printf '\\033[?1049h\\033[?1h\\033[?2004hfull-%s' 1; read");
  await window.shows(/full-1/);
  expect(window.emulator.modes).toMatchObject({ applicationCursorKeysMode: true, bracketedPasteMode: true });
  await end({ window, place, name });
  await window.shows(words);
  expect(window.emulator.buffer.active.type).toBe("normal");
  expect(window.emulator.modes).toMatchObject({
    applicationCursorKeysMode: false,
    bracketedPasteMode: false,
    wraparoundMode: true,
  });
});

test.concurrent("a smaller window follows the cursor, can be moved, and leaves the terminal's size alone", async () => {
  const { place, run, listing, name } = await withTerminal();
  await run("clear; seq -f 'row-%g' 25; printf '%090d%s\\n' 0 end-$((1+1))");
  const window = inWindow(place, ["attach", name], { cols: 80, rows: 10 });
  await window.shows(/row-25\n0{80}\n[\s\S]*Part of 100x30/);
  window.type(`${ESCAPE}\x1b[C`);
  await window.shows(/0end-2/);
  window.type(`\x1b[D${"\x1b[A".repeat(5)}`);
  await window.shows(/row-1\n/);
  window.resize(120, 40);
  await window.shows(/row-1\n[\s\S]*0{90}end-2/);
  expect(await listing()).toMatchObject({ cols: 100, rows: 30 });
});

test.concurrent("with pipes it types what it is given, shows the answer and leaves", async () => {
  const { place, run, holder, name } = await withTerminal();
  await run("echo before-$((1+1))");
  const attached = place.start(["attach", "--take", name]);
  const seen = transcript();
  attached.stdout.on("data", seen.add);
  attached.stdin.write("\ufeffecho one-$((1+1))\r\necho two-$((1+1))\n");
  await seen.next(/before-2[\s\S]*one-2[\s\S]*two-2/);
  expect(await holder()).toBe("human");
  attached.stdin.end();
  expect([await once(attached, "close"), await holder()]).toEqual([[0, null], "agent"]);
});

test.concurrent("a viewer who does not read never blocks the terminal, and catches up later", async () => {
  const { place, run, name } = await withTerminal();
  const watcher = place.start(["attach", "--watch", name]);
  await once(watcher.stderr, "data");
  expect(await run(`seq ${soakSize(1_000_000, 2_000_000)}; echo last-$((1+1))`, { wait_ms: 90_000 })).toMatchObject({
    status: "done",
  });
  let seen = "";
  watcher.stdout.on("data", (chunk) => {
    seen += chunk;
  });
  await eventually(() => seen.slice(-2000)).toContain("last-2");
  expect(seen.length).toBeLessThan(5_000_000);
});

test.concurrent("a password that a human types while attached is in no record, even when it is printed back", async () => {
  const { place, agent, terminal, run, name } = await withTerminal(site());
  await run('read -rs -p "Password: " pw; echo "got $pw ${#pw}"');
  const window = inWindow(place, ["attach", name]);
  await window.shows(/Password: *\n/);
  for (const key of `${SECRET}x\x7f\r`) window.type(key);
  await window.shows(new RegExp(`got .* ${SECRET.length}`));
  const { output } = await agent.call("terminal_read", { terminal, view: "history" });
  expect(output).toContain("got [REDACTED:secret]");
  await stopDaemon(place);
  expect(place.records().filter(({ type }) => type === "input")).toHaveLength(1);
  expect(filesContaining("Lily", place.gate).filter((file) => file.startsWith(place.gate))).toEqual([]);
});
