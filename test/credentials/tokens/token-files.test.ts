import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageManagerSecretsIn } from "../../../src/redact/package-manager-secrets.js";
import { brokerHome } from "./started-broker.js";

const S = "made-up-Secret-1";
const PLACEHOLDER = /ptygate_placeholder_[\da-f]{20}/;
const base64 = (text) => Buffer.from(text).toString("base64");
/** A copy's text, with whatever in it is base64 also decoded. */
const decoded = (text) => text + (text.match(/[A-Za-z\d+/]{16,}=*/g) ?? []).map((word) => Buffer.from(word, "base64"));

const maven = (server, more = "") =>
  `<?xml version="1.0"?>\n<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><servers><server><id>a</id>${server}</server></servers>
  <mirrors><mirror><id>a</id><url>https://a.test/repo</url><mirrorOf>*</mirrorOf></mirror></mirrors>${more}</settings>`;

const FILES = [
  [".npmrc", `//a.test/:_authToken=${S}`],
  [".npmrc", `  "//a.test/api/npm/:_authToken" = "${S}" ; mine\nsave-exact=true`],
  [".npmrc", `//a.test/:_auth=${base64(`ann:${S}`)}`],
  [".npmrc", `//a.test/:username=ann\n//a.test/:_password=${base64(S)}`],
  [".npmrc", "//a.test/:_authToken=${MY_TOKEN}"],
  [".npmrc", `registry=https://a.test/\n_authToken=${S}`],
  [".npmrc", `_authToken=${S}`, "https://npm.default.test"],
  [".npmrc", `@own:registry=https://ann:${S}@a.test/`],
  [".npmrc", `registry=http://a.test/\n//a.test/:_authToken=${S}`, "http://a.test"],
  [".npmrc", `//127.0.0.1:4873/:_authToken=${S}`, "http://localhost:4873"],
  ["prefix/etc/npmrc", `//a.test/:_authToken=${S}`],
  ["global-npmrc", `registry=https://a.test/\n_auth=${base64(`ann:${S}`)}`],
  [".yarnrc", `# yarn lockfile v1\n"//a.test/:_authToken" "${S}"\nlastUpdateCheck 1`],
  [".yarnrc", `registry "https://a.test/"\n_authToken ${S}`],
  [".yarnrc", `"@own:registry" "https://ann:${S}@a.test/"`],
  [".gemrc", `---\n:sources:\n- https://ann:${S}@a.test/\n:rubygems_api_key: ${S}`],
  [".condarc", `channels:\n  - https://ann:${S}@a.test/main\n  - https://b.test/t/${S}/own`],
  [".condarc", "channel_alias: https://ann:$MY_TOKEN@a.test"],
  [".cargo/config.toml", `[registry]\ntoken = "${S}"`, "https://crates.io"],
  [".cargo/config.toml", `[registries]\nown = { index = "sparse+https://a.test/", token = "${S}" }`],
  [".cargo/config.toml", `[source.mirror]\nregistry = "sparse+https://ann:${S}@a.test/"`],
  [".yarnrc.yml", `npmAuthToken: ${S}`, "https://yarn.default.test"],
  [".yarnrc.yml", `npmScopes:\n  own:\n    npmRegistryServer: https://a.test\n    npmAuthToken: "${S}"`],
  [".yarnrc.yml", `npmRegistries:\n  //a.test:\n    npmAuthIdent: ann:${S}`],
  [".yarnrc.yml", 'npmRegistryServer: https://a.test\nnpmAuthToken: "${MY_TOKEN:-none}"'],
  [".pypirc", `[distutils]\nindex-servers =\n  own\n[own]\nrepository: https://a.test/up/\npassword:\n  ${S}`],
  [".pypirc", `[pypi]\n  username = __token__\n  password = ${S}`, "https://upload.pypi.org"],
  [".config/pip/pip.conf", `[global]\nextra-index-url =\n  https://ann:${S.replace("-", "%2D")}@a.test/simple`],
  [".config/uv/uv.toml", `[[index]]\nurl = "https://${S}@a.test/simple"`],
  [".cargo/credentials.toml", `[registry]\ntoken = "${S}"`, "https://crates.io"],
  [".cargo/credentials.toml", `[registries.own]\ntoken = 'Bearer ${S}'`],
  [".gem/credentials", `---\n:rubygems_api_key: ${S}`, "https://rubygems.org"],
  [".gem/credentials", `---\nhttps://a.test: ${S}`],
  [".bundle/config", `---\nBUNDLE_A__TEST: "ann:${S}"\nBUNDLE_BUILD__PG: "--with-pg"`],
  [".composer/auth.json", JSON.stringify({ "http-basic": { "a.test": { username: "ann", password: S } } })],
  [".config/composer/auth.json", JSON.stringify({ "github-oauth": { "github.com": S } }), "https://api.github.com"],
  [".m2/settings.xml", maven(`<username>ann</username><password><![CDATA[${S}]]></password>`)],
  [".m2/settings.xml", maven("<password>${env.MY_TOKEN}</password>")],
  [
    ".m2/settings.xml",
    maven("<password>{ycgt/JIRU1UH0itOPiudvx86vkkpMVAdGeTRPVqmNOv+2luJfH/zaY1UDclDRLmS}</password>"),
  ],
  [
    ".m2/settings.xml",
    maven(
      `<configuration><httpHeaders><property><name>Private-Token</name><value>${S}</value></property></httpHeaders></configuration>`,
    ),
  ],
  [".gradle/gradle.properties", `org.gradle.caching=true\nownUrl=https\\://a.test/repo\nownPassword : ${S}`],
  [
    ".netrc",
    `machine a.test\n  login ann\n  password "${S}"\nmacdef init\npassword none\n\ndefault login b password ${S}`,
  ],
  [".netrc", `machine a.test login ${S} password x-oauth-basic`],
  [".bunfig.toml", `[install.scopes]\nown = { url = "https://a.test/", token = "${S}" }`],
  [".bunfig.toml", '[install]\nregistry = { url = "https://a.test/", token = "$MY_TOKEN" }'],
  [".config/pypoetry/auth.toml", `[http-basic.own]\nusername = "ann"\npassword = "${S}"`],
  [".config/pypoetry/auth.toml", `[pypi-token]\npypi = "${S}"`, "https://upload.pypi.org"],
  [".gitconfig", `[url "https://ann:${S}@a.test/"]\ninsteadOf = https://a.test/`],
  [".gitconfig", `[http "https://a.test/"]\n\textraHeader = "AUTHORIZATION: basic ${base64(`ann:${S}`)}"`],
  [
    ".config/gh/hosts.yml",
    `github.com:\n  user: ann\n  oauth_token: ${S}\n  users:\n    bob:\n      oauth_token: ${S}`,
    "https://api.github.com",
  ],
  [".gitconfig", `[http "https://a.test/"] extraHeader = Authorization: Bearer ${S}`],
  [
    ".m2/settings.xml",
    maven(
      "<configuration><property><name>Authorization</name><value>Bearer ${env.MY_TOKEN}</value></property></configuration>",
    ),
  ],
  [".config/glab-cli/config.yml", `hosts:\n  a.test:\n    token: ${S}\n    oauth2_refresh_token: ${S}`],
];

const COMPANIONS = {
  ".config/pypoetry/config.toml": '[repositories.own]\nurl = "https://a.test/simple/"\n',
  ".cargo/config.toml": '[registries.own]\nindex = "sparse+https://a.test/index/"\n',
  // `mvn --encrypt-master-password` and `mvn --encrypt-password` made this and the server's password above.
  ".m2/settings-security.xml":
    "<settingsSecurity><master>{T8o18Fl6KH4HGc3al2cAJPBA+As6EfxH6kHvkqlVcno=}</master></settingsSecurity>",
};

const SAVED = { clean: (text) => text, "with CRLF and a BOM": (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}\r\n` };

test.each(FILES)("%s with %j", async (name, text, url = "https://a.test") => {
  for (const save of Object.values(SAVED)) {
    const env = { MY_TOKEN: S, NPM_CONFIG_PREFIX: "<root>/home/prefix", NPM_CONFIG_GLOBALCONFIG: "~/global-npmrc" };
    const broker = await brokerHome({ ...COMPANIONS, [name]: save(text) }, { env }).start();
    expect(decoded(broker.copyOf(name))).toMatch(PLACEHOLDER);
    expect(decoded(broker.copyOf(name) + JSON.stringify(broker.env))).not.toContain("Secret");
    expect(await broker.tokensAt(url, name === ".gitconfig" ? "git-remote-http" : "curl")).toEqual([S]);
    const plain = url.startsWith("https") ? [url.replace("https", "http"), `${url.replace("https", "http")}:443`] : [];
    for (const other of ["https://b.test", "https://sub.a.test", ...plain])
      expect(await broker.tokensAt(other)).toEqual([]);
  }
});

test.each([
  [".gradle/gradle.properties", `org.gradle.caching=true\nownPassword=${S}`, "gradle", "org.gradle.caching=true"],
  [
    ".m2/settings.xml",
    maven("", `<profiles><profile><properties><gpg.passphrase>${S}</gpg.passphrase></properties></profile></profiles>`),
    "mvn",
    "<mirrorOf>*",
  ],
  [".m2/settings.xml", maven(`<password>${S}</password>`).replace("<id>a", "<id>inPom"), "mvn", "inPom"],
  [".cargo/credentials.toml", `[registries.unknown]\ntoken = "${S}"`, "cargo", "unknown"],
  [".cargo/config.toml", `[build]\njobs = 2\n[registries.unknown]\ntoken = "${S}"`, "cargo", "jobs = 2"],
  [".condarc", `channels: [https://a.test/t/${S}/own, b]`, "conda", "channels: [https://a.test/own, b]"],
  ["miniforge3/.condarc", `channels: [https://a.test/t/${S}/own]`, "conda", "channels: [https://a.test/own]"],
  [".gitconfig", `[github]\n\ttoken = ${S}\n[alias]\n\ttoken = !a`, "git", "[alias]\n\ttoken = !a"],
  [".gitconfig", `[git-p4]\npassword = ${S}\n[core]\naskPass = a`, "git", "askPass = a"],
  [".gitconfig", `[sendemail] # [1]\n\tsmtpPass = ${S}\n\tsmtpUser = ann`, "git", "[1]\n\tsmtpUser = ann"],
  [".gitconfig", `[sendemail "own"] smtppass = "a\\\n${S}"\n[a]\nb = c`, "git", "b = c"],
])("%s loses a secret with no host, and its tool is told once", async (name, text, program, kept) => {
  const home = brokerHome({ [name]: text });
  const broker = await home.start();
  expect(broker.copyOf(name)).toContain(kept);
  expect(broker.copyOf(name)).not.toContain(S);
  expect(await broker.tokensAt("https://a.test")).toEqual([]);
  expect(home.explained).toEqual([]);
  for (const _ of [1, 2]) await broker.interceptionFor("https://a.test", program);
  expect(home.explained).toEqual([expect.stringContaining("names no host")]);
});

const PROXY = "http://bob:other@proxy.test:3128";

test.each([
  [".yarnrc", `proxy "${PROXY}"\nalways-auth true\n`, `# "//a.test/:_authToken" "${S}"`],
  [".gemrc", `gem: --no-document --http-proxy ${PROXY}\nhttp_proxy: ${PROXY}\n`, `# - https://ann:${S}@a.test`],
  [".condarc", `proxy_servers:\n  https: ${PROXY}\nenvs_dirs: [/t/envs] #!final\n`, `# - https://a.test/t/${S}/own`],
  [".cargo/config.toml", `[http]\nproxy = "${PROXY}"\n\n[source.a]\ngit = "https://ann@a.test/"\n`, `# token = "${S}"`],
])("%s stays as it is with no secret, and loses only one that was commented out", async (name, text, comment) => {
  expect((await brokerHome({ [name]: text }).start()).replaced).toEqual([]);
  expect((await brokerHome({ [name]: text + comment }).start()).copyOf(name).trim()).toBe(text.trim());
});

test("the user's npmrc can say where the global one is, and which registry its token is for", async () => {
  const files = { ".npmrc": "prefix=${HOME}/own\nregistry=https://a.test/", "own/etc/npmrc": `_authToken=${S}` };
  const broker = await brokerHome(files, { hasMounts: false, env: { HOME: "<root>/home" } }).start();
  expect(readFileSync(broker.env.NPM_CONFIG_GLOBALCONFIG, "utf8")).toMatch(PLACEHOLDER);
  expect(await broker.tokensAt("https://a.test")).toEqual([S]);
  expect(await broker.tokensAt("https://npm.default.test")).toEqual([]);
});

test.each([
  [".yarnrc", `"//a.test/:_authToken" "${S}"`],
  [".gemrc", `:sources:\n- https://ann:${S}@a.test/`],
  [".condarc", `channels:\n- https://a.test/t/${S}/own`],
  [".cargo/config.toml", `[registry]\ntoken = "${S}"`],
])("results mask the secret in %s", (name, text) => {
  expect(packageManagerSecretsIn(brokerHome({ [name]: text }).home)).toEqual([S]);
});

test("a copy keeps the other settings, and drops a token that was commented out", async () => {
  const broker = await brokerHome({ ".npmrc": `save-exact=true\n#//a.test/:_authToken=${S}\nca[]="x"` }).start();
  expect(broker.copyOf(".npmrc")).toBe('save-exact=true\nca[]="x"');
});

test.each([",", "'", "|"])("a URL's password may contain %s", async (sign) => {
  const name = ".config/pip/pip.conf";
  const broker = await brokerHome({ [name]: `[global]\nindex-url = https://ann:${S}${sign}2@a.test/` }).start();
  expect(broker.copyOf(name)).not.toContain(S);
  expect(await broker.tokensAt("https://a.test")).toEqual([`${S}${sign}2`]);
});

test("a variable that is only a URL's password holds a placeholder", async () => {
  const files = { ".npmrc": "registry=https://${WHO}:${PW}@a.test/" };
  const broker = await brokerHome(files, { env: { WHO: "ann", PW: S } }).start();
  expect([broker.env.WHO, broker.env.PW]).toEqual([undefined, expect.stringMatching(PLACEHOLDER)]);
  expect(await broker.release("https://a.test", broker.env.PW)).toEqual({ value: S });
});

test("a password that is written into git's helper works, and is not in the copy", async () => {
  const config = `[credential "https://a.test"]\nhelper = "!f() { echo username=ann; \\\n echo password=${S}; }; f"\n[a]\nb = c`;
  const broker = await brokerHome({ ".gitconfig": config }).start();
  expect(broker.copyOf(".gitconfig")).toBe('[credential "https://a.test"]\nhelper = \n[a]\nb = c');
  expect(await broker.tokensAt("https://a.test", "git-remote-http")).toEqual([S]);
});

test("a password in a registry's variable is swapped also when npx has started the client", async () => {
  const exported = { npm_config_user_agent: "npm", npm_config_local_prefix: "<root>/work", MY_TOKEN: "other" };
  const start = (password) =>
    brokerHome({}, { env: { ...exported, npm_config_registry: `https://ann:${password}@a.test/` } }).start();
  const broker = await start(S);
  expect(broker.env.npm_config_registry).toMatch(PLACEHOLDER);
  expect(await broker.tokensAt("https://a.test")).toEqual([S]);
  expect(await (await start("${MY_TOKEN}")).tokensAt("https://a.test")).toEqual([]);
});

test("thousands of tokens for one host do not hold up the start", async () => {
  const broker = await brokerHome({ ".npmrc": "//a.test/:_authToken=a\n".repeat(5000) }).start();
  expect(new Set(broker.copyOf(".npmrc").trim().split("\n")).size).toBe(5000);
});

test("a user name in a URL of git's is no token", async () => {
  const broker = await brokerHome({ ".gitconfig": '[url "https://ann@a.test/"]\ninsteadOf = a:' }).start();
  expect(broker.replaced).toEqual([]);
});

test("a file that does not parse is hidden", async () => {
  const broker = await brokerHome({ ".composer/auth.json": `{"bearer": {"a.test": "${S}"` }).start();
  expect(broker.replacementOf(".composer/auth.json")).toEqual({ path: expect.any(String) });
});

test("a file that the agent can change gives no host, and is not copied", async () => {
  const home = brokerHome({}, { env: { MY_TOKEN: S } });
  home.write({ "work/npmrc": `//agent.test/:_authToken=\${MY_TOKEN}\n//agent.test/b/:_authToken=${S}` });
  symlinkSync(home.path("work/npmrc"), join(home.home, ".npmrc"));
  const broker = await home.start();
  expect(await broker.tokensAt("https://agent.test")).toEqual([]);
  expect(broker).toMatchObject({ env: {}, replaced: [{ path: home.path("work/npmrc") }] });
  expect(broker.replaced[0].source).toBeUndefined();
});

test("the agent's symlink to another tool's file does not keep that from being copied", async () => {
  const home = brokerHome(
    { ".gemrc": `:rubygems_api_key: ${S}` },
    { env: { NPM_CONFIG_GLOBALCONFIG: "<root>/work/npmrc" } },
  );
  symlinkSync(join(home.home, ".gemrc"), home.path("work/npmrc"));
  expect((await home.start()).copyOf(".gemrc")).not.toContain(S);
});

test("a file that the agent has made slow to parse is hidden unparsed", async () => {
  const home = brokerHome();
  const lines = Array.from({ length: 12_000 }, (_, at) => `@s${at}:registry=https://a.test/\n//a.test/:_authToken=a\n`);
  home.write({ "work/npmrc": lines.join("") });
  symlinkSync(home.path("work/npmrc"), join(home.home, ".npmrc"));
  expect((await home.start()).replaced).toEqual([{ path: home.path("work/npmrc") }]);
});

test("what npx has exported from a project's npmrc names no host and no file", async () => {
  const exported = { npm_config_user_agent: "npm", npm_config_local_prefix: "<root>/work" };
  const env = { ...exported, npm_config_registry: "https://agent.test/", npm_config_userconfig: "<root>/home/hidden" };
  const broker = await brokerHome({ ".npmrc": `_authToken=${S}`, hidden: "token=a\nb=c" }, { env }).start();
  expect(await broker.tokensAt("https://agent.test")).toEqual([]);
  expect(broker.replacementOf("hidden")).toBeUndefined();
});

test("without mounts the original is hidden, and a variable leads to the copy", async () => {
  const files = { custom: `//a.test/:_authToken=${S}`, ".cargo/credentials.toml": `[registry]\ntoken = "${S}"` };
  const broker = await brokerHome(files, {
    hasMounts: false,
    env: { NPM_CONFIG_USERCONFIG: "<root>/home/custom" },
  }).start();
  expect(broker.replaced.map(({ source }) => source)).toEqual([undefined, undefined]);
  expect(readFileSync(broker.env.NPM_CONFIG_USERCONFIG, "utf8")).toMatch(PLACEHOLDER);
});

test("a new login reaches a running broker, and a logout ends the token", async () => {
  const home = brokerHome({ ".npmrc": `//a.test/:_authToken=${S}` });
  const broker = await home.start();
  home.write({ "home/.npmrc": "//b.test/:_authToken=for-b\n//a.test/:_authToken=renewed" });
  expect(await broker.tokensAt("https://a.test")).toEqual(["renewed"]);
  home.write({ "home/.npmrc": "//b.test/:_authToken=for-b" });
  expect(await broker.tokensAt("https://a.test")).toEqual([]);
});

test("gh's keyring is asked only for an allowed use, and github.com itself is read only for git", async () => {
  const gh = `#!/bin/sh\necho "$* $GH_TOKEN" >> ~/calls; echo ${S}\n`;
  const home = brokerHome(
    { ".config/gh/hosts.yml": "github.com:\n  user: ann\n", "bin/gh": gh },
    { env: { GH_TOKEN: "own" } },
  );
  const broker = await home.start();
  home.state.allows = false;
  expect(await broker.tokensAt("https://api.github.com")).toEqual([]);
  home.state.allows = true;
  expect((await broker.tokensAt("https://github.com", "git-remote-http")).sort()).toEqual([S, "own"]);
  expect(await broker.interceptionFor("https://github.com")).toBeUndefined();
  expect(readFileSync(join(home.home, "calls"), "utf8")).toBe("auth token --hostname github.com \n");
  expect(home.masked).toContain(S);
});
