// The broker's socket, spoken to directly.
import { once } from "node:events";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { deferred } from "../../../src/common/timers.js";
import { FAILURE, LIST_REQUEST, SIGN_RESPONSE } from "../../../src/credentials/ssh/agent-messages.js";
import { fingerprintOf } from "../../../src/credentials/ssh/host-key.js";
import { startSshBroker } from "../../../src/credentials/ssh/ssh-broker.js";
import { strings, uint32 } from "../../../src/credentials/ssh/wire.js";
import { brokerClient, brokerSite } from "../../support/broker-site.js";
import { onCleanup } from "../../support/cleanup.js";
import { newKey } from "../../support/peers/sshd.js";
import { lacks } from "../../support/programs.js";
import { cachedFolder } from "../../support/scratch.js";
import { bindMessage, loginData, newSshKey, signMessage, sshsigData } from "../../support/ssh-messages.js";

const [HOST, OTHER, STRANGER, REVOKED] = Array.from({ length: 4 }, newSshKey);
const [SESSION, OTHER_SESSION] = [1, 2].map((byte) => Buffer.alloc(32, byte));
const KNOWN_HOSTS = `a.test ${HOST.line}\nb.test ${OTHER.line}\na.test ${REVOKED.line}\n@revoked * ${REVOKED.line}\n`;

const keyFolder = cachedFolder((folder) => newKey(join(folder, "key")));
const read = (name) => readFileSync(join(keyFolder(), name), "utf8");
const key = () => Buffer.from(read("key.pub").split(" ")[1], "base64");
const login = (...args) => signMessage(key(), loginData(key(), ...args));

async function started({ files, ...options } = {}) {
  const made = brokerSite({
    files: { "home/.ssh/id_ed25519": read("key"), "home/.ssh/known_hosts": KNOWN_HOSTS, ...files },
    recent: [{ host: "a.test", port: 22, pid: process.pid }],
    ...options,
  });
  const broker = await made.start(startSshBroker);
  const open = () => brokerClient(broker.env.SSH_AUTH_SOCK);
  return { ...made, broker, open, ...(await open()) };
}

describe.skipIf(lacks("ssh") || lacks("cc") || process.platform !== "linux")("the SSH broker", () => {
  const at = { type: "ssh", host: "a.test", port: 22 };
  test.each([
    ["a known host", HOST, undefined, at],
    ["a known host, hostbound", HOST, HOST.blob, at],
    ["a new key", STRANGER, STRANGER.blob, { ...at, hostKey: fingerprintOf(STRANGER.blob) }],
    ["another host's key", OTHER, OTHER.blob, { ...at, hostKey: fingerprintOf(OTHER.blob), knownAs: "b.test:22" }],
  ])("signs a login to %s", async (_, host, bound, use) => {
    const { ask, uses, site } = await started();
    await ask(bindMessage(host, SESSION));
    expect((await ask(login(SESSION, bound)))[0]).toBe(SIGN_RESPONSE);
    expect(uses).toEqual([use]);
    expect(readdirSync(site.owner.runFolder)).toEqual([]);
  });

  const bind = (host, options) => bindMessage(host, SESSION, options);
  test.each([
    ["a login with no binding", () => [login(SESSION, HOST.blob)], /OpenSSH 8.9/],
    ["another session's login", () => [bind(HOST), login(OTHER_SESSION)], /another host/],
    ["a login bound to another key", () => [bind(HOST), login(SESSION, OTHER.blob)], /another host/],
    ["a wrong host signature", () => [bind(HOST, { signature: OTHER.sign(SESSION) }), login(SESSION)], /is wrong/],
    ["a new key's login that would work anywhere", () => [bind(STRANGER), login(SESSION)], /connect once/],
    ["a revoked key", () => [bind(REVOKED), login(SESSION, REVOKED.blob)], /revoked/],
    ["a second binding", () => [bind(HOST), bind(OTHER), login(SESSION)], /forwarded/],
    ["a forwarded listing", () => [bind(HOST, { isForwarding: true }), LIST_REQUEST], /forwarded/],
    ["a forwarded commit", () => [bind(HOST, { isForwarding: true }), signMessage(key(), sshsigData("git"))], /forw/],
    ["arbitrary data", () => [bind(HOST), signMessage(key(), Buffer.from("data"))], /signs only SSH logins/],
    [
      "more after a login",
      () => [bind(HOST), signMessage(key(), Buffer.from([...loginData(key(), SESSION), 0]))],
      /only/,
    ],
    ["another namespace", () => [signMessage(key(), sshsigData("file\n"))], /namespace "file<LF>"/],
    ["a key that the user lacks", () => [signMessage(OTHER.blob, sshsigData("git"))], /has no key/],
    ["another extension", () => [Buffer.concat([Buffer.of(27), strings("query")])], /only lists/],
    ["an empty message", () => [Buffer.alloc(0)], /malformed/],
    ...[17, 18, 19, 20, 21, 22, 23, 25, 26].map((type) => [`message ${type}`, () => [Buffer.of(type)], /only lists/]),
  ])("refuses %s, and asks nobody", async (_, messages, why) => {
    const { ask, uses, explained } = await started();
    let reply;
    for (const message of messages()) reply = await ask(message);
    expect(reply).toEqual(FAILURE);
    expect(uses).toEqual([]);
    expect(explained.at(-1)).toMatch(why);
  });

  test("believes no known_hosts or configuration that the agent can write", async () => {
    const { ask, uses } = await started({
      files: {
        "home/.ssh/config": "Include ROOT/work/config\nUserKnownHostsFile ROOT/work/hosts\n",
        "work/config": "UserKnownHostsFile ROOT/elsewhere\nHost a.test\nHostKeyAlias b.test\n",
        "work/hosts": `a.test ${OTHER.line}\n`,
        elsewhere: `a.test ${OTHER.line}\n`,
      },
    });
    await ask(bind(OTHER));
    await ask(login(SESSION, OTHER.blob));
    expect(uses).toEqual([{ ...at, hostKey: fingerprintOf(OTHER.blob), knownAs: "b.test:22" }]);
  });

  test("looks a key up when nothing names its host", async () => {
    const { ask, uses } = await started({ recent: [] });
    await ask(bind(OTHER));
    await ask(login(SESSION));
    expect(uses).toEqual([{ ...at, host: "b.test" }]);
  });

  test("signs nothing that is not approved", async () => {
    const { ask, explained } = await started({ decide: () => false });
    expect(await ask(signMessage(key(), sshsigData("git")))).toEqual(FAILURE);
    expect(explained).toEqual([`The SSH broker refused: signing with ${fingerprintOf(key())} was not approved.`]);
  });

  test("names the program, and withdraws the question when it hangs up", async () => {
    const asked = deferred();
    const { ask, socket } = await started({ decide: (question) => new Promise(() => asked.resolve(question)) });
    void ask(signMessage(key(), sshsigData("git")));
    const { pid, signal } = await asked.promise;
    expect(pid).toBe(process.pid);
    socket.destroy();
    await once(signal, "abort");
  });

  test("hangs up on a huge message, and on too many programs", async () => {
    const { socket, open, explained } = await started();
    await once(socket.resume().end(uint32(2 ** 32 - 1)), "close");
    const replies = [];
    for (let count = 0; count < 70; count++) replies.push(await (await open()).ask(LIST_REQUEST));
    expect(replies.filter(Boolean)).toHaveLength(64);
    expect(explained.slice(0, 2)).toEqual([
      expect.stringMatching(/more than 262 KB/),
      expect.stringMatching(/64 programs/),
    ]);
  });

  test("lets the daemon do other work between requests that arrive together", async () => {
    const { socket, site } = await started();
    const [count, last] = [200, deferred()];
    const events = [];
    site.explain = () => {
      events.push("request");
      setImmediate(() => events.push("other") === 2 * count && last.resolve());
    };
    socket.resume().write(Buffer.concat(Array(count).fill(strings(Buffer.of(19)))));
    await last.promise;
    expect(events.join()).not.toContain("request,request");
  });

  test("follows no symlink that the agent could have put in place of the user's socket", async () => {
    const { ask, root } = await started({ env: { SSH_AUTH_SOCK: "ROOT/work/agent" } });
    let connections = 0;
    const server = createServer((socket) => socket.end(`${++connections}`)).listen(join(root, "service"));
    onCleanup(() => server.close());
    symlinkSync(join(root, "service"), join(root, "work/agent"));
    expect((await ask(LIST_REQUEST)).includes(key())).toBe(true);
    expect(connections).toBe(0);
  });

  test("does nothing for a user without keys", async () => {
    const { site, start } = brokerSite({ files: { "home/.ssh/known_hosts": KNOWN_HOSTS } });
    expect(Object.keys(await start(startSshBroker))).toEqual(["close"]);
    expect(readdirSync(site.folder)).toEqual([]);
  });
});
