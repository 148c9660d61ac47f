// What the network gate costs. The floor is the same product with `allow = ["*"]`, and the peer is sandbox-runtime.
import assert from "node:assert";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { isInstalled } from "../../scripts/system-programs.js";
import { canMakeHost } from "../../test/support/daemon/private-host.js";
import { mockInternet } from "../../test/support/network/mock-internet.js";
import { npmRegistry } from "../../test/support/network/npm-registry.js";
import { inTurns, interleaved, line, median, ms, percentile, row, timed, verdictOf } from "../figures.js";
import { gateOf, peerOf } from "./contenders.js";

const HOST = "www.example.test";
const ECHO_PORT = 7000;
const BULK_PORT = 7001;
const TRAFFIC = "/var/lib/traffic.py";
const MEGABYTES = 1000;
const GOAL_MB_PER_SECOND = 700;
const PACKAGES = 300;
const FILES_EACH = 8;

const traffic = (...words) => `python3 -IS ${TRAFFIC} ${words.join(" ")}`;
const numbersIn = (output) => output.match(/\d+\.\d+/g).map(Number);
const echoes = (host, count) => traffic("echo", host, ECHO_PORT, count);

/** Each contender's median of the figures that `command` prints. One that is missing gets none. */
async function mediansOf(contenders, command, schedule) {
  const runs = contenders.filter(Boolean).map((each) => async () => numbersIn(await each.run(command)));
  return (await inTurns(runs, schedule)).map((rounds) => median(rounds.flat()));
}

const beside = (show, gated, open, peer) =>
  `gated ${show(gated)}, open ${show(open)}${peer ? `, the peer ${show(peer)}` : ""}`;

async function connections({ gated, open, peer }) {
  // The peer cannot reach the machine's loopback.
  for (const [target, host, rival] of [
    ["by name", HOST, peer],
    ["to localhost", "localhost"],
  ]) {
    for (const [work, command] of [
      [`added to a connection ${target}`, echoes(host, 200)],
      ["  from a new program each time", `for i in {1..15}; do ${echoes(host, 1)}; done`],
    ]) {
      const times = await mediansOf([gated, open, rival], command, { rounds: 7, warmUp: 2 });
      row(work, times[0] - times[1], 1, " ms", beside(ms, ...times));
    }
  }
}

async function throughput({ gated, open, peer }) {
  for (const direction of ["down", "up"]) {
    const command = traffic(direction, HOST, BULK_PORT, MEGABYTES);
    const rates = (await mediansOf([gated, open, peer], command, { rounds: 5, warmUp: 1 })).map(Math.round);
    const goal = Math.min(GOAL_MB_PER_SECOND, 2 * (rates[2] ?? Number.POSITIVE_INFINITY));
    const detail = beside((rate) => `${rate} MB/s`, ...rates);
    line(`${direction}load`, rates[0], " MB/s", verdictOf(rates[0] >= goal, goal), detail);
  }
}

async function installs({ gated, open, brokered, peer }) {
  const contenders = [gated, open, brokered, peer].filter(Boolean);
  const command = "npm ci --silent --cache .cache";
  await brokered.runApproved("npm whoami");
  assert.match(brokered.cli("audit", "log", "--json"), /"type": ?"credential"/, "The token is not brokered.");
  function between() {
    for (const { remove } of contenders) remove("node_modules", ".cache");
  }
  const runs = contenders.map((each) => () => each.run(command));
  const [ours, floor, withToken, theirs] = (await interleaved(runs, { rounds: 7, warmUp: 1, between })).map(median);
  row(`npm ci of ${PACKAGES} packages`, ours / floor, 1.1, "x", beside(ms, ours, floor, theirs));
  row("  with a brokered token", withToken / floor, 1.1, "x", beside(ms, withToken, floor));
}

/** The times of `echo` and of connections in one terminal, while another of the same daemon downloads without pause. */
async function duringDownload({ call, run }) {
  const { terminal } = await call("terminal_open", {});
  const text = traffic("down", HOST, BULK_PORT, 1000 * MEGABYTES);
  await call("terminal_send", { terminal, text, enter: true, wait_for: ["started"], wait_ms: 60_000 });
  const calls = [];
  while (calls.length < 100) calls.push(await timed(() => run("echo hello")));
  const connects = numbersIn(await run(echoes(HOST, 100)));
  assert.equal((await call("terminal_read", { terminal })).status, "running", "The download ended too early.");
  await call("terminal_close", { terminal });
  return { calls, connects };
}

async function neighbours({ gated, open }) {
  const runs = [gated, open].map((each) => () => duringDownload(each));
  const samples = await inTurns(runs, { rounds: 5, warmUp: 1 });
  const [calls, connects] = ["calls", "connects"].map((kind) =>
    samples.map((rounds) => rounds.flatMap((round) => round[kind])),
  );
  const detail = (times) => beside((each) => `${ms(median(each))} (p99 ${ms(percentile(each, 0.99))})`, ...times);
  row("echo while another terminal downloads", median(calls[0]) / median(calls[1]), 1.1, "x", detail(calls));
  row("  added to a connection meanwhile", median(connects[0]) - median(connects[1]), 1, " ms", detail(connects));
}

async function firstConnection({ gated, open }) {
  const runs = [gated, open].map((each) => async () => {
    await each.stop();
    await each.start();
    return numbersIn(await each.run(echoes(HOST, 1)))[0];
  });
  const times = (await inTurns(runs, { rounds: 5, warmUp: 0 })).map(median);
  line("added to a fresh daemon's first connection", times[0] - times[1], " ms", "", beside(ms, ...times));
}

/** Files of 4 KB that compress about as source code does. */
function samplePackages() {
  const text = (seed) => createHash("shake256", { outputLength: 500 }).update(seed).digest("hex").repeat(4);
  const filesOf = (name) => Array.from({ length: FILES_EACH }, (_, file) => [`lib/${file}.js`, text(name + file)]);
  const names = Array.from({ length: PACKAGES }, (_, index) => `package-${index}`);
  return Object.fromEntries(names.map((name) => [name, Object.fromEntries(filesOf(name))]));
}

/** Starts the servers, and returns the home files of a user of the open registry and of the private one. */
async function serve({ host, machine }) {
  copyFileSync(join(import.meta.dirname, "traffic.py"), machine.path(TRAFFIC));
  const web = host(HOST, { addresses: ["203.0.113.250"] });
  for (const side of [web, machine]) await side.tcp(ECHO_PORT, (socket) => socket.pipe(socket));
  // In a process of its own, so that a download does not slow this one's clock.
  await once(web.start("git", ["python3", TRAFFIC, "serve", web.address, BULK_PORT]).stdout, "data");
  const packages = samplePackages();
  const registries = [
    await npmRegistry(host("npm.example.test"), { packages }),
    await npmRegistry(host("private.example.test"), { packages, token: "made-up-for-the-benchmark" }),
  ];
  return registries.map(({ npmrc, project }) => ({
    ".npmrc": npmrc,
    ...Object.fromEntries(Object.entries(project).map(([name, text]) => [`project/${name}`, text])),
  }));
}

export async function network() {
  if (!canMakeHost()) return console.log("network: skipped, since it needs root and namespaces");
  const hasPeer = ["socat", "rg"].every(isInstalled);
  if (!hasPeer) console.log("The peer is left out, since it needs socat and ripgrep.");
  const internet = await mockInternet({ users: ["gated", "open", "brokered", "peer"] });
  const contenders = {};
  try {
    const [files, filesWithToken] = await serve(internet);
    contenders.gated = gateOf(internet, "gated", [HOST, `localhost:${ECHO_PORT}`], files);
    contenders.open = gateOf(internet, "open", ["*"], files);
    contenders.brokered = gateOf(internet, "brokered", [], filesWithToken);
    if (hasPeer) contenders.peer = peerOf(internet, "peer", [HOST, "npm.example.test"], files);
    for (const each of Object.values(contenders)) await each.start();
    for (const measure of [connections, throughput, installs, neighbours, firstConnection]) await measure(contenders);
  } finally {
    await Promise.allSettled(Object.values(contenders).map((each) => each.stop()));
    await internet.close();
  }
}
