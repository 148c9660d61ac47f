import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { rootCertificates } from "node:tls";
import { expect, test } from "vitest";
import { certificatesInStore, javaTrustStore } from "../../../src/credentials/tokens/trust/java-trust-store.js";
import { USER } from "../../support/policy-machine.js";
import { brokerHome } from "./started-broker.js";

const S = "made-up-Secret-1";
const PLACEHOLDER = expect.stringMatching(/^ptygate_placeholder_\w+$/);
const credential = (hosts) => `[credential.shop]\nenv = "SHOP"\nhosts = ${JSON.stringify(hosts)}\n`;
const shop = { policy: credential(["*.a.test", "b.test:8080"]), env: { SHOP: S } };
const npmrc = { ".npmrc": `//a.test/:_authToken=${S}` };

test("a user without tokens gets no variable, file or CA", async () => {
  const home = brokerHome({ ".npmrc": "save-exact=true", ".gitconfig": "[user]\nname = Ann" });
  const { env, gitConfig, replaced, ports, tokens } = await home.start();
  expect({ env, gitConfig, replaced, ports, tokens }).toEqual({ env: {}, gitConfig: [], replaced: [] });
  expect([home.folder, home.runFolder].flatMap((folder) => readdirSync(folder))).toEqual([]);
});

test.each([
  ["https://api.a.test", [S]],
  ["https://api.a.test:8443", [S]],
  ["http://b.test:8080", [S]],
  ["http://api.a.test", []],
  ["https://b.test", []],
  ["https://api.a.test.c.test", []],
])("a listed credential at %s gives %j", async (url, tokens) => {
  const broker = await brokerHome({}, shop).start();
  expect(broker).toMatchObject({ env: { SHOP: PLACEHOLDER }, ports: [443, 8080] });
  expect(await broker.tokensAt(url)).toEqual(tokens);
  expect(await broker.release(url, broker.env.SHOP)).toEqual(
    tokens[0] ? { value: S } : { refusal: expect.any(String) },
  );
});

test("a host that an edit of the policy removes gets the token no more", async () => {
  const home = brokerHome({}, shop);
  const broker = await home.start();
  home.write({ [USER]: credential(["b.test:8080"]) });
  expect(await broker.tokensAt("https://api.a.test")).toEqual([]);
});

test.each([
  ["GH_TOKEN", {}, "https://uploads.github.com"],
  ["GH_ENTERPRISE_TOKEN", { GH_HOST: "hub.test" }, "https://hub.test"],
  ["GITLAB_TOKEN", { GITLAB_HOST: "https://lab.test" }, "https://lab.test"],
  ["NPM_TOKEN", {}, "https://npm.default.test"],
  ["TWINE_PASSWORD", { TWINE_REPOSITORY_URL: "https://a.test/up" }, "https://a.test"],
])("%s with %j is for %s", async (name, env, url) => {
  const broker = await brokerHome({}, { env: { ...env, [name]: S } }).start();
  expect(broker.env[name]).toEqual(PLACEHOLDER);
  expect(await broker.tokensAt(url)).toEqual([S]);
  expect(await broker.tokensAt("https://other.test")).toEqual([]);
});

test("a password in a source's variable is swapped too", async () => {
  const broker = await brokerHome({}, { env: { GOPROXY: `https://ann:${S}@a.test,direct` } }).start();
  expect(broker.env.GOPROXY).toMatch(/^https:\/\/ann:ptygate_placeholder_\w+@a\.test,direct$/);
  expect(await broker.tokensAt("https://a.test")).toEqual([S]);
});

test.each(["YARN_REGISTRY", "PNPM_CONFIG_REGISTRY", "BUN_CONFIG_REGISTRY", "PIP_FIND_LINKS"])(
  "so is one in %s",
  async (name) => {
    const broker = await brokerHome({}, { env: { [name]: `https://ann:${S}@a.test/` } }).start();
    expect(broker.env[name]).toMatch(/^https:\/\/ann:ptygate_placeholder_\w+@a\.test\/$/);
    expect(await broker.tokensAt("https://a.test")).toEqual([S]);
  },
);

test.each([
  ["BUNDLE_MY___GEMS__A__TEST", `ann:${S}`, "https://my-gems.a.test"],
  ["BUNDLE_GEM__A__TEST", `ann:${S}`, "https://gem.a.test"],
  ["BUNDLE_A__TEST", S, "https://a.test"],
  ["BUNDLE_MIRROR__ALL", `https://ann:${S}@a.test/`, "https://a.test"],
])("so is Bundler's login in %s", async (name, value, url) => {
  const broker = await brokerHome({}, { env: { [name]: value } }).start();
  expect(broker.env[name].replace(/ptygate_placeholder_\w+/, S)).toBe(value);
  expect(broker.env[name]).not.toContain(S);
  expect(await broker.tokensAt(url)).toEqual([S]);
  expect(await broker.tokensAt("https://b.test")).toEqual([]);
});

test("the settings of a `git -c` that started the client are dropped if they have a login", async () => {
  const withSettings = async (text) => (await brokerHome({}, { env: { GIT_CONFIG_PARAMETERS: text } }).start()).env;
  expect(await withSettings(`'http.extraheader'='Authorization: ${S}'`)).toEqual({ GIT_CONFIG_PARAMETERS: "" });
  expect(await withSettings("'user.name'='Ann'")).toEqual({});
});

test("settings of Bundler and git with no login are left alone", async () => {
  const git = { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: "http.proxy", GIT_CONFIG_VALUE_0: "http://ann:b@proxy.test" };
  const env = { ...git, BUNDLE_BUILD__PG: "--with-pg", BUNDLE_MIRROR__ALL: "https://a.test", BUNDLE_WITHOUT: "a:b" };
  expect((await brokerHome({}, { env }).start()).env).toEqual({});
});

test.each([
  [{ policy: 'env.keep = ["GH_TOKEN"]' }],
  [{ approvedVariables: ["GH_TOKEN"] }],
  [{ given: { env: { GH_TOKEN: S }, paths: [] } }],
  [{ level: "high" }],
])("with %j, GH_TOKEN is left alone", async (options) => {
  expect((await brokerHome({}, { ...options, env: { GH_TOKEN: S } }).start()).env).toEqual({});
});

test("an upstream server keeps a file that its definition gives it", async () => {
  const given = { env: {}, paths: [] };
  const home = brokerHome(npmrc, { given });
  expect((await home.start()).replacementOf(".npmrc")).toBeDefined();
  given.paths.push(home.home);
  expect((await home.start()).replacementOf(".npmrc")).toBeUndefined();
});

test("only a package manager's reading request counts as a download", async () => {
  const home = brokerHome({ ...npmrc, ".netrc": `machine b.test login ann password ${S}` });
  const broker = await home.start();
  for (const url of ["https://a.test", "https://b.test"]) {
    const [placeholder] = (await broker.interceptionFor(url)).placeholders;
    for (const isDownload of [true, false]) await broker.release(url, placeholder, { isDownload });
  }
  expect(home.uses.map(({ name, basis }) => `${name} ${basis ?? "asks"}`)).toEqual([
    "npm download",
    "npm asks",
    "netrc asks",
    "netrc asks",
  ]);
});

test("the next daemon has the same placeholders and CA, whose key stays out of the sandbox", async () => {
  const home = brokerHome(npmrc, shop);
  const seen = async () => {
    const broker = await home.start();
    return [broker.env, broker.copyOf(".npmrc"), readFileSync(broker.env.SSL_CERT_FILE, "utf8")];
  };
  const first = await seen();
  expect(await seen()).toEqual(first);
  expect(first[2]).not.toContain("PRIVATE KEY");
});

test("the sandbox keeps all of the user's CAs, and a host is verified only by those that the agent cannot write", async () => {
  const { authorityCertificate, keyPemOf, newKey } = await import(
    "../../../src/credentials/tokens/trust/certificates.js"
  );
  const [node, npm, git, agents] = [1, 2, 3, 4].map(() => authorityCertificate(newKey()));
  const files = {
    "node.pem": keyPemOf(newKey()) + node,
    "npm.pem": npm,
    "git.pem": git,
    ".npmrc": "cafile=~/npm.pem",
    ".gitconfig": '[http "https://git.test"]\nsslCAInfo = ~/git.pem',
  };
  const env = { SHOP: S, NODE_EXTRA_CA_CERTS: "<root>/home/node.pem", SSL_CERT_FILE: "<root>/work/ca.pem" };
  const home = brokerHome(files, { ...shop, env });
  home.write({ "work/ca.pem": agents });
  const broker = await home.start();
  const { rootsFile, authorityFile } = await broker.interceptionFor("https://api.a.test");
  const own = new X509Certificate(readFileSync(authorityFile)).toString();
  const contents = (file) =>
    [own, node, npm, git, agents, "PRIVATE"].map((one) => +readFileSync(file, "utf8").includes(one));
  expect(contents(broker.env.SSL_CERT_FILE)).toEqual([1, 1, 1, 1, 1, 0]);
  expect(contents(broker.env.NODE_EXTRA_CA_CERTS)).toEqual([1, 1, 0, 0, 0, 0]);
  expect(contents(rootsFile)).toEqual([0, 1, 1, 1, 0, 0]);
  expect(broker.env.npm_config_cafile).toBe(broker.env.SSL_CERT_FILE);
  expect(broker.gitConfig).toContainEqual(["http.https://git.test.sslcainfo", broker.env.SSL_CERT_FILE]);
});

test("every certificate in a Java trust store is found again", () => {
  const certificates = rootCertificates.map((pem) => new X509Certificate(pem).raw);
  const hex = (all) => all.map((der) => der.toString("hex"));
  expect(hex(certificatesInStore(javaTrustStore(certificates)))).toEqual(hex(certificates));
});
