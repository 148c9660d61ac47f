import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { GIT_PLACEHOLDER } from "../../../src/credentials/tokens/interception.js";
import { PathZones } from "../../../src/sandbox/zones.js";
import { brokerHome } from "./started-broker.js";

const GIT = "git-remote-http";
const S = "made-up-Secret-1";
const HELPER = `#!/bin/sh\n{ pwd; cat; } >> ~/asked; echo username=ann; echo password=${S}\n`;
const STORE = {
  ".gitconfig": "[credential]\nhelper = store",
  ".git-credentials": `https://ann:${S}@a.test\nhttps://bob:bobs@a.test\nhttp://ann:plain@b.test:3000\n`,
};

/** What git in the sandbox gets from its helpers. */
function filledInside({ owner }, { gitConfig }, url) {
  const settings = gitConfig.flatMap(([key, value]) => ["-c", `${key}=${value}`]);
  const options = {
    cwd: owner.workspace,
    env: { ...owner.env, GIT_TERMINAL_PROMPT: "0" },
    input: `url=${url}\n\n`,
    stdio: "pipe",
  };
  return String(execFileSync("git", [...settings, "credential", "fill"], options)).match(
    /^username=[^\n]*\npassword=.*/m,
  )[0];
}

test("git gets a placeholder, and the store's login for that very host and user is released", async () => {
  const home = brokerHome(STORE);
  const broker = await home.start();
  expect(filledInside(home, broker, "https://a.test/x.git")).toBe(`username=ptygate\npassword=${GIT_PLACEHOLDER}`);
  expect(filledInside(home, broker, "https://bob@a.test/x.git")).toBe(`username=bob\npassword=${GIT_PLACEHOLDER}`);
  const release = (url, username) => broker.release(url, GIT_PLACEHOLDER, { username });
  expect(await release("https://a.test", "ptygate")).toEqual({ username: "ann", value: S });
  expect(await release("https://a.test", "bob")).toEqual({ username: "bob", value: "bobs" });
  expect(await release("http://b.test:3000", "ptygate")).toEqual({ username: "ann", value: "plain" });
  for (const [url, username] of [["https://c.test"], ["http://a.test"], ["https://c.test", "ann\nhost=a.test"]])
    expect(await release(url, username)).toEqual({ refusal: expect.any(String) });
  expect(broker.replacementOf(".git-credentials")).toEqual({ path: expect.any(String) });
  expect(await broker.interceptionFor("https://a.test", "curl")).toBeUndefined();
  expect(broker.ports).toEqual([443, 3000]);
});

test("a helper for one URL is asked only there, only once its use is allowed, and outside the workspace", async () => {
  const config = '[credential "https://a.test"]\nhelper = <root>/home/helper\nuseHttpPath = true';
  const home = brokerHome({ ".gitconfig": config, helper: HELPER });
  const broker = await home.start();
  expect(filledInside(home, broker, "https://a.test/x.git")).toContain(GIT_PLACEHOLDER);
  expect(await broker.interceptionFor("https://b.test", GIT)).toBeUndefined();
  home.state.allows = false;
  expect(await broker.tokensAt("https://a.test", GIT)).toEqual([]);
  expect(existsSync(join(home.home, "asked"))).toBe(false);
  home.state.allows = true;
  for (const _ of [1, 2]) await broker.release("https://a.test", GIT_PLACEHOLDER, { repository: "team/x.git" });
  const asked = readFileSync(join(home.home, "asked"), "utf8").replace(/^capability.*\n/gm, "");
  expect(asked).toBe("/\nprotocol=https\nhost=a.test\npath=team/x.git\n");
  expect(home.uses.at(-1)).toEqual({ type: "token", name: "git", host: "a.test", port: 443 });
});

test.each([
  ["the repository's", '[includeIf "gitdir:/nowhere/"]\npath = none'],
  ["one in a file that the agent can write", "[include]\npath = <root>/work/.git/config"],
  ["one that the agent can write", "[credential]\nhelper = !sh <root>/work/helper"],
  ["one that only the agent's part of PATH has", "[credential]\nhelper = planted"],
])("%s helper never runs", async (_what, config) => {
  const home = brokerHome({ ".gitconfig": config, helper: HELPER }, { env: { PATH: "<root>/work:/usr/bin:/bin" } });
  home.write({ "work/helper": HELPER, "work/git-credential-planted": HELPER });
  execFileSync("sh", ["-c", 'git init -q; git config credential.helper "$HOME/helper"'], {
    cwd: home.owner.workspace,
    env: home.owner.env,
  });
  expect(await (await home.start()).tokensAt("https://a.test", GIT)).toEqual([]);
  expect(existsSync(join(home.home, "asked"))).toBe(false);
});

test("a helper that is included for the workspace counts", async () => {
  const files = {
    ".gitconfig": '[includeIf "gitdir:<root>/work/"]\npath = ~/own',
    own: "[credential]\nhelper = <root>/home/helper",
    helper: HELPER,
  };
  const home = brokerHome(files);
  execFileSync("git", ["init", "-q"], { cwd: home.owner.workspace, env: home.owner.env });
  expect(await (await home.start()).tokensAt("https://a.test", GIT)).toEqual([S]);
});

test("the cache helper's socket is hidden before it exists", async () => {
  const broker = await brokerHome({ ".gitconfig": "[credential]\nhelper = cache --timeout 60" }).start();
  expect(broker.replacementOf(".cache/git/credential")).toEqual({ path: expect.any(String) });
});

test("a host that needs a client certificate is not read", async () => {
  const config = '[credential]\nhelper = store\n[http "https://b.test"]\nsslCert = ~/me.pem';
  const broker = await brokerHome({ ".gitconfig": config }).start();
  expect(await broker.interceptionFor("https://a.test", GIT)).toBeDefined();
  expect(await broker.interceptionFor("https://b.test", GIT)).toBeUndefined();
});

test("without mounts, git gets the netrc's logins through the helper", async () => {
  const home = brokerHome({ ".netrc": `machine a.test login ann password ${S}` }, { hasMounts: false });
  const broker = await home.start();
  expect(filledInside(home, broker, "https://a.test/x.git")).toContain(GIT_PLACEHOLDER);
  expect(await broker.release("https://a.test", GIT_PLACEHOLDER)).toEqual({ username: "ann", value: S });
});

test.each([true, false])("with mounts %s, a login in an included file is swapped", async (hasMounts) => {
  const files = {
    ".gitconfig": '[include]\npath = "my git/first" ; mine\npath = ~/plain',
    "my git/first": '[includeIf "gitdir:/"]\npath = second\n[include]\npath = missing',
    "my git/second": `[url "https://ann:${S}@a.test/"]\ninsteadOf = a:`,
    plain: "[user]\nname = Ann",
  };
  const home = brokerHome(files, { hasMounts });
  const broker = await home.start();
  expect(await broker.tokensAt("https://a.test", GIT)).toEqual([S]);
  const replaced = hasMounts ? ["my git/second"] : ["my git/second", "my git/first", ".gitconfig"];
  expect(broker.replaced.map(({ path }) => path).filter((path) => path.startsWith(home.home))).toEqual(
    replaced.map((name) => join(home.home, name)),
  );
  if (hasMounts) home.write({ "home/my git/second": broker.copyOf("my git/second") });
  const options = { cwd: home.owner.workspace, env: { ...home.owner.env, ...broker.env } };
  const listed = String(execFileSync("sh", ["-c", "git init -q; git config --list"], options));
  expect(listed).toMatch(/^url\.https:\/\/ann:ptygate_placeholder_\w+@a\.test\/.*^user\.name=Ann$/ms);
  expect(listed).not.toContain(S);
});

test("an included file that the policy hides gets no copy", async () => {
  const zones = new PathZones();
  zones.set("/", { access: "read" });
  const home = brokerHome({ ".gitconfig": "[include]\npath = own", own: `[sendemail]\nsmtpPass = ${S}` }, { zones });
  expect((await home.start()).replaced).toHaveLength(1);
  zones.hide(join(home.home, "own"), false);
  expect((await home.start()).replaced).toEqual([]);
});

test("includes that form a loop end, and those of the agent's file are not followed", async () => {
  const files = {
    ".gitconfig": "[include]\npath = .gitconfig\npath = ../work/more",
    hidden: `[url "https://ann:${S}@a.test/"]\ninsteadOf = a:`,
  };
  const home = brokerHome(files);
  home.write({ "work/more": "[include]\npath = ~/hidden" });
  expect((await home.start()).replaced).toEqual([]);
});

test.each([
  [`url.https://ann:${S}@a.test/.insteadOf`, "https://a.test/", [S]],
  ["remote.origin.url", `https://ann:${S}@a.test/x.git`, [S]],
  ["http.https://a.test/.extraHeader", `Authorization: Bearer ${S}`, [S]],
  ["credential.https://a.test.helper", `!f() { echo username=ann; echo password=${S}; }; f`, [S]],
  ["http.extraHeader", `Authorization: Bearer ${S}`, []],
  ["sendemail.smtpPass", S, []],
])("the client's variables for %s keep no secret", async (key, value, tokens) => {
  const env = { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: key, GIT_CONFIG_VALUE_0: value };
  const broker = await brokerHome({}, { env }).start();
  expect(JSON.stringify({ ...env, ...broker.env })).not.toContain(S);
  expect(await broker.tokensAt("https://a.test", GIT)).toEqual(tokens);
  expect(await broker.tokensAt("https://b.test", GIT)).toEqual([]);
});
