import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageSourcesOf } from "../../../src/network/sources/package-sources.js";
import { settingsOwner } from "../../support/settings-owner.js";

const hostsOf = async ({ owner, root }) =>
  (await packageSourcesOf(owner, undefined, root)).map(({ host, port }) => `${host}:${port}`).sort();
const found = (setup) => hostsOf(settingsOwner(setup));

const A = ["a.test:443"];
const A_B = ["a.test:443", "b.test:443"];

// Each file also names no.test where it is not a source.
const FILES = [
  [
    "home/.npmrc",
    '; registry=https://no.test/\nregistry = "https://a.test/npm/" # ours\n  @corp:registry=https://b.test\n' +
      "//no.test/:_authToken=x\nhttps-proxy=http://no.test:3128\ninit-author-url=https://no.test\n",
    A_B,
  ],
  ["home/.config/pnpm/rc", "registry=https://a.test/\n", A],
  ["home/Library/Preferences/pnpm/rc", "registry=https://a.test/\n", A],
  ["home/.config/pnpm/config.yaml", "registries:\n  default: https://a.test\n  '@corp': https://b.test\n", A_B],
  ["home/.yarnrc", '# registry "https://no.test"\nregistry "https://a.test"\n"@corp:registry" "https://b.test"\n', A_B],
  [
    "home/.yarnrc.yml",
    'npmRegistryServer: "${UNSET:-https://a.test}"\nhttpProxy: http://no.test\n' +
      "npmScopes:\n  corp:\n    npmRegistryServer: https://b.test\n",
    A_B,
  ],
  [
    "home/.bunfig.toml",
    '[install]\nregistry = "https://a.test"\n[install.scopes]\ncorp = { token = "$T", url = "https://b.test" }\n',
    A_B,
  ],
  [
    "home/.config/pip/pip.conf",
    "[global]\nindex-url: https://a.test/simple?x=1\nproxy = http://no.test\n" +
      "[install]\nextra-index-url =\n    https://b.test/simple\n    # https://no.test\n    http://c.test:8080/simple\n",
    [...A_B, "c.test:8080"],
  ],
  ["etc/pip.conf", "[global]\nextra_index_url = https://a.test https://b.test\nfind-links = /opt/wheels\n", A_B],
  [
    "etc/uv/uv.toml",
    'publish-url = "https://no.test"\n[pip]\nindex-url = "https://a.test"\n[[index]]\nurl = "https://b.test"\n',
    A_B,
  ],
  ["home/.config/pypoetry/config.toml", '[repositories.corp]\nurl = "https://a.test/simple"\n', A],
  [
    "home/.cargo/config.toml",
    '[source.crates-io]\nreplace-with = "corp"\n[source.corp]\nregistry = "sparse+https://a.test/index/"\n' +
      '[registries]\nteam = { index = "ssh://git@B.test/index.git" }\n[http]\nproxy = "http://no.test"\n',
    ["a.test:443", "b.test:22"],
  ],
  [
    "home/.config/go/env",
    "GOPROXY=https://a.test|b.test/go,direct\nGOSUMDB=no.test+12ab+Zm9v https://c.test/sumdb\nGOPRIVATE=no.test\n",
    [...A_B, "c.test:443"],
  ],
  [
    "home/.m2/settings.xml",
    `<?xml version="1.0"?>\n<settings xmlns="http://no.test/SETTINGS/1.0.0">\n<mirrors>
      <!-- <mirror><url>https://no.test</url></mirror> -->
      <mirror><url>\n https://a.test/maven?a=1&amp;b=2\n</url></mirror>
      <mirror><url>http://0.0.0.0/</url><blocked>true</blocked></mirror></mirrors>
      <profiles><profile><properties><sonar.host.url>https://no.test</sonar.host.url></properties>
      <repositories><repository><url><![CDATA[https://b.test]]></url></repository></repositories></profile></profiles>
    </settings>\n`,
    A_B,
  ],
  [
    "home/.gradle/init.d/mirror.gradle",
    "/* see 'https://no.test'\n*/\ndef MIRROR = 'https://a.test/m2' // not \"https://no.test\"\n" +
      'allprojects { repositories { maven { url MIRROR }; maven("https://b.test") } }\n',
    A_B,
  ],
  ["home/.gradle/init.gradle.kts", 'repositories { maven { url = uri("https://a.test") } }\n', A],
  ["home/.gradle/gradle.properties", "nexusUrl=https://a.test\nchatHook=https://no.test\n", A],
  ["home/.gemrc", "---\n:sources:\n- https://a.test/\n- https://b.test/\nhttp_proxy: http://no.test\n", A_B],
  ["home/.bundle/config", '---\nBUNDLE_MIRROR__HTTPS://NO__TEST/: "https://a.test"\n', A],
  [
    "home/.config/composer/config.json",
    '{\n"homepage": "https://no.test",\n"repositories": {"corp": {"type": "composer", "url": "https://a.test"}}}\n',
    A,
  ],
  ["home/.composer/config.json", '{"repositories": [{"url": "https://a.test"}, {"public": false}]}', A],
  [
    "home/.nuget/NuGet/NuGet.Config",
    '<configuration>\n<packageSources><clear/><add key="corp" value="https://a.test/v3/index.json"/></packageSources>\n' +
      '<config><add key="http_proxy" value="http://no.test"/></config></configuration>\n',
    A,
  ],
  [
    "etc/apt/sources.list",
    "# deb http://no.test stable main\ndeb [arch=amd64 signed-by=/k.gpg] https://a.test/d stable main # http://no.test\n" +
      "deb-src\thttp://b.test/d stable main\ndeb cdrom:[Disc 1]/ stable main\ndeb file:/srv/d ./\n",
    ["a.test:443", "b.test:80"],
  ],
  ["etc/apt/sources.list.d/old.list.disabled", "deb https://no.test stable main\n", []],
  [
    "etc/apt/sources.list.d/corp.sources",
    "Types: deb\n# http://no.test\nURIs: https://a.test/d\n https://b.test/d\nSuites: stable\n\n" +
      "Types: deb\nuris: https://no.test\nEnabled: no\n",
    A_B,
  ],
  [
    "etc/yum.repos.d/corp.repo",
    "[base]\nbaseurl=https://a.test/$releasever/\n  https://b.test/\ngpgkey=https://no.test/key\nenabled=1\n" +
      "[testing-9.1]\nmetalink=https://no.test/\nenabled=0\n",
    A_B,
  ],
  ["etc/apk/repositories", "https://a.test/main\n#https://no.test/edge\n@edge https://b.test/edge\n", A_B],
  [
    "home/.condarc",
    "channel_alias: https://a.test\nchannels: [conda-forge, https://b.test/corp]\n" +
      "proxy_servers:\n  https: http://no.test\n",
    A_B,
  ],
  ["etc/conda/condarc.d/corp.yml", "default_channels:\n - https://a.test\ncustom_channels:\n x: https://b.test\n", A_B],
];

test.each(FILES)("%s gives its sources, also with a BOM and CRLF", async (path, text, hosts) => {
  expect(await found({ files: { [path]: text } })).toEqual(hosts);
  expect(await found({ files: { [path]: `\uFEFF${text.replaceAll("\n", "\r\n")}` } })).toEqual(hosts);
});

test("no file counts when the workspace holds it", async () => {
  const files = Object.fromEntries(FILES.map(([path, text]) => [path, text]));
  expect(await found({ files, workspace: "." })).toEqual([]);
});

test.each([
  ["NPM_CONFIG_REGISTRY", "https://a.test", A],
  ["npm_config_@corp:registry", "https://a.test", A],
  ["YARN_NPM_REGISTRY_SERVER", "https://a.test", A],
  ["COREPACK_NPM_REGISTRY", "https://a.test", A],
  ["PIP_EXTRA_INDEX_URL", "https://a.test https://b.test", A_B],
  ["UV_INDEX", "corp=https://a.test https://b.test", A_B],
  ["CARGO_REGISTRIES_CORP_INDEX", "sparse+https://a.test/", A],
  ["GOPROXY", "https://a.test,b.test,direct", A_B],
  ["GOPROXY", "off", []],
  ["GOPROXY", "file:///srv/go.modules", []],
  ["GOSUMDB", "a.test+12ab+Zm9v", A],
  ["CONDA_CHANNELS", "https://a.test/x,conda-forge,https://b.test", A_B],
  ["CONDA_CHANNELS", "https://a.test,conda-forge", A],
  ["PIP_INDEX_URL", "https://me%40corp:p,w%2Fd@A.test.:8443/simple", ["a.test:8443"]],
  ["PIP_INDEX_URL", "http://127.0.0.1:3141/simple", ["localhost:3141"]],
  ["PIP_INDEX_URL", "http://[::1]:3141", ["localhost:3141"]],
  ["PIP_INDEX_URL", "http://0.0.0.0:3141", ["localhost:3141"]],
  ["PIP_INDEX_URL", "http://[2001:DB8::1]", ["2001:db8::1:80"]],
  ["PIP_INDEX_URL", "https://*.test/", []],
  ["PIP_INDEX_URL", "https://a.test:99999/", []],
  ["PIP_INDEX_URL", "https://a.test/?from=https://no.test", A],
  ["HOMEPAGE", "https://no.test", []],
])("%s=%s", async (name, value, hosts) => {
  expect(await found({ env: { [name]: value } })).toEqual(hosts);
});

test("a source says where it is named, and has no credentials", async () => {
  const { owner, root } = settingsOwner({
    files: { "home/.npmrc": "registry=https://me:${TOKEN}@${MIRROR}/\n@x:registry=https://${UNSET}/" },
    env: { MIRROR: "a.test", GOPROXY: "http://me:secret@b.test" },
  });
  expect(await packageSourcesOf(owner, undefined, root)).toEqual([
    { host: "a.test", port: 443, source: join(root, "home/.npmrc") },
    { host: "b.test", port: 80, source: "$GOPROXY" },
  ]);
});

test("a name that the hosts file gives to loopback is this machine", async () => {
  const files = { "etc/hosts": "127.0.1.1 box A.test # b.test\n192.0.2.1 b.test\n" };
  expect(await found({ files, env: { GOPROXY: "http://a.test:3000,b.test" } })).toEqual([
    "b.test:443",
    "localhost:3000",
  ]);
});

const REGISTRY = "registry=https://a.test";
const PROGRAM = "#!/bin/sh\n";

test.each([
  ["a variable", { "etc/rc": REGISTRY }, { NPM_CONFIG_USERCONFIG: "ROOT/etc/rc" }],
  ["XDG_CONFIG_HOME", { "xdg/pnpm/rc": REGISTRY }, { XDG_CONFIG_HOME: "ROOT/xdg" }],
  ["npm's prefix", { "home/.npmrc": "prefix=~/global", "home/global/etc/npmrc": REGISTRY }],
  ["the place of node", { "bin/node": PROGRAM, "etc/npmrc": REGISTRY }],
  ["the place of npm", { "bin/npm": PROGRAM, npmrc: REGISTRY }],
  [
    "apt's mirror list",
    { "etc/apt/sources.list": "deb mirror+file:///etc/m s m", "etc/m": "https://a.test\tpriority:1" },
  ],
])("a file is found through %s", async (_, files, env) => {
  expect(await found({ files, env })).toEqual(A);
});

test.each([
  ["the project's own", {}, {}],
  ["a variable's", {}, { NPM_CONFIG_USERCONFIG: "ROOT/work/.npmrc" }],
  ["a relative", {}, { NPM_CONFIG_USERCONFIG: "work/.npmrc" }],
  ["a referenced", { "home/.npmrc": "globalconfig=$WORK/.npmrc" }, { WORK: "ROOT/work" }],
  ["a cached", { "home/.cache/pnpm/rc": REGISTRY }, { XDG_CONFIG_HOME: "ROOT/home/.cache" }],
])("%s file that the agent can write is ignored", async (_, files, env) => {
  expect(await found({ files: { "work/.npmrc": REGISTRY, ...files }, env })).toEqual([]);
});

test("a symlink into the workspace is ignored", async () => {
  const machine = settingsOwner({ files: { "work/dotfiles/npmrc": REGISTRY } });
  symlinkSync("../work/dotfiles/npmrc", join(machine.root, "home/.npmrc"));
  expect(await hostsOf(machine)).toEqual([]);
});

test("what npx has exported from the project's npmrc is ignored, unlike the user's own variable", async () => {
  const env = { npm_config_user_agent: "npm/11", npm_config_registry: "https://a.test" };
  const own = { NPM_CONFIG_REGISTRY: "https://b.test" };
  expect(await found({ env: { ...env, ...own, npm_config_local_prefix: "ROOT/work" } })).toEqual(["b.test:443"]);
  expect(await found({ env })).toEqual([]);
  expect(await found({ env: { ...env, npm_config_local_prefix: "ROOT/elsewhere" } })).toEqual(A);
});

test("a broken, huge or blocking file costs only its own sources", async () => {
  const machine = settingsOwner({
    files: {
      "home/.npmrc": REGISTRY,
      "home/.condarc": "channels: [https://no.test\n\t}",
      "home/.cargo/config.toml": "[source",
      "home/.m2/settings.xml": "<settings><mirror>",
      "home/.yarnrc": `registry "https://no.test"\n${"#".repeat(2_000_000)}`,
      "home/.config/pnpm/rc": "globalconfig=~/.config/pnpm/rc",
    },
  });
  execFileSync("mkfifo", [join(machine.root, "home/.gemrc")]);
  expect(await hostsOf(machine)).toEqual(A);
});
