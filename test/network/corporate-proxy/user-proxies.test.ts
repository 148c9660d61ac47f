import { join } from "node:path";
import { expect, test } from "vitest";
import { noProxyMatcher } from "../../../src/network/corporate-proxy/no-proxy.js";
import { parseProxyUrl } from "../../../src/network/corporate-proxy/proxy-server.js";
import { userProxiesOf } from "../../../src/network/corporate-proxy/user-proxies.js";
import { settingsOwner } from "../../support/settings-owner.js";

function proxiesOf(setup) {
  const { owner, root } = settingsOwner(setup);
  return { root, ...userProxiesOf(owner, root) };
}

const addressesOf = (setup) => [
  ...new Set(proxiesOf(setup).settings?.servers.map(({ host, port }) => `${host}:${port}`)),
];

test.each([
  ["a.test:3128", { protocol: "http", host: "a.test", port: 3128 }],
  [" HTTP://A.test/ ", { protocol: "http", host: "a.test", port: 80 }],
  ["https://a.test:80", { protocol: "https", port: 80 }],
  ["socks5h://[::1]", { protocol: "socks5", host: "localhost", hostname: "::1", port: 1080 }],
  ["http://CORP%5Cme:p%40ss@a.test:8080", { login: { username: "CORP\\me", password: "p@ss" } }],
  [
    "http://me@corp:a#b/c:100%@a.test:8080/",
    { host: "a.test", login: { username: "me@corp", password: "a#b/c:100%" } },
  ],
])("the proxy URL %j", (url, server) => {
  expect(parseProxyUrl(url, "")).toMatchObject(server);
});

test.each(["ftp://a.test", "http://", "http://a.test:port", "http://a b", "http://$HOST:80"])(
  "%j is no proxy",
  (url) => {
    expect(parseProxyUrl(url, "")).toBeUndefined();
  },
);

test.each([
  [{ HTTPS_PROXY: "a.test" }, [undefined, "a.test", "a.test"]],
  [{ HTTP_PROXY: "a.test" }, ["a.test", undefined, "a.test"]],
  [{ all_proxy: "a.test", HTTP_PROXY: "b.test" }, ["b.test", "a.test", "a.test"]],
  [
    { https_proxy: "a.test", HTTPS_PROXY: "b.test", http_proxy: "", HTTP_PROXY: "c.test" },
    ["c.test", "a.test", "a.test"],
  ],
])("%j routes ports 80, 443 and the others", (env, hosts) => {
  const { http, https, other } = proxiesOf({ env }).settings.routes;
  expect([http, https, other].map((route) => route?.host)).toEqual(hosts);
});

test("a sandbox loses the variables that route, and the password in the others", () => {
  const url = "http://me:secret@a.test:3128";
  const others = { NO_PROXY: "b.test", GOPROXY: url, API_PROXY: url };
  expect(proxiesOf({ env: { https_proxy: url, ALL_PROXY: url, FTP_PROXY: url, ...others } }).env).toStrictEqual({
    https_proxy: undefined,
    ALL_PROXY: undefined,
    FTP_PROXY: "http://a.test:3128",
  });
});

const FILES = [
  [
    "home/.bashrc",
    '# export http_proxy=http://no.test:1\nexport GOPROXY=https://no.test HTTPS_PROXY="http://a.test:3128"\n',
  ],
  ["home/.zshrc", 'PROXY=a.test:3128\non() { export {http,https}_proxy="http://${PROXY}" no_proxy=no.test; }\n'],
  ["home/.bash_aliases", "alias on='export all_proxy=socks5://a.test:3128'\n"],
  ["home/.proxyrc", "export http_proxy=http://$USER:$(pass)@a.test:3128\n"],
  ["etc/environment", "https_proxy='http://a.test:3128/'\n"],
  ["home/.npmrc", "; proxy=http://no.test\nproxy=false\nnoproxy=no.test\nhttps-proxy = http://a.test:3128\n"],
  ["home/.gitconfig", '[http "https://no.test"]\n\tproxy = a.test:3128\n\tproxyAuthMethod = basic\n'],
  ["home/.curlrc", '--proxy "a.test:3128"\nproxy-user = "me:no.test"\n'],
  ["home/.yarnrc.yml", 'httpsProxy: "http://a.test:3128"\n'],
  [
    "etc/apt/apt.conf.d/01proxy",
    '// Acquire::http::Proxy "http://no.test";\nAcquire::http { Proxy "http://a.test:3128"; };\n',
  ],
  ["home/.condarc", "proxy_servers:\n  https: http://a.test:3128\n"],
  ["home/.gradle/gradle.properties", "systemProp.https.proxyHost=a.test\nsystemProp.https.proxyPort=3128\n"],
  [
    "home/.m2/settings.xml",
    "<!-- <proxy><host>no.test</host></proxy> -->\n<proxies><proxy>\n<port>3128</port><host>a.test</host></proxy></proxies>",
  ],
];

test.each(FILES)("%s names a proxy, also with a BOM and CRLF, unless the agent can write it", (path, text) => {
  expect(addressesOf({ files: { [path]: text } })).toEqual(["a.test:3128"]);
  expect(addressesOf({ files: { [path]: `\uFEFF${text.replaceAll("\n", "\r\n")}` } })).toEqual(["a.test:3128"]);
  expect(addressesOf({ files: { [path]: text }, workspace: "." })).toEqual([]);
});

test("a proxy in a file routes no other program, and its login is noted", () => {
  const files = { "home/.npmrc": "proxy=http://me:a=b@a.test:3128", "home/.bashrc": 'http_proxy="http://a.test:3128"' };
  const { root, settings, loginsInFiles } = proxiesOf({ files });
  expect(Object.values(settings.routes).filter(Boolean)).toEqual([]);
  expect(settings.servers[0].login).toEqual({ username: "me", password: "a=b" });
  expect([...loginsInFiles]).toEqual([[join(root, "home/.npmrc"), ["me:a=b@"]]]);
});

test.each([
  ["*", "a.test", true],
  ["a.test", "a.test", true],
  ["A.test.", "www.a.test", true],
  ["b.test, .a.test", "a.test", true],
  ["*.a.test", "www.a.test", true],
  ["a.test", "nota.test", false],
  ["a.test:443", "a.test", true],
  ["a.test:8443", "a.test", false],
  ["10.0.0.1/8", "10.200.0.1", true],
  ["10.0.0.0/8", "11.0.0.1", false],
  ["10.0.0.0/99,10.0.0.0/", "10.0.0.1", false],
  ["0.1", "10.0.0.1", false],
  ["2001:db8::/32", "2001:db8::1", true],
  ["[2001:db8::1]:443", "2001:db8::1", true],
  [" , ,.", "a.test", false],
])("NO_PROXY=%j for %s:443 is %s", (list, host, isExempt) => {
  expect(noProxyMatcher(list)({ host, port: 443 })).toBe(isExempt);
});
