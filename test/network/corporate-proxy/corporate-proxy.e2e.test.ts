import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { shared } from "../../support/cleanup.js";
import { forwardProxy, PROXY_LOGIN } from "../../support/network/forward-proxy.js";
import { describeInLab, LAB_SETUPS, sharedLab } from "../../support/network/lab.js";
import { npmRegistry } from "../../support/network/npm-registry.js";

const WAIT = { wait_ms: 60_000 };
const PROXY = `http://${PROXY_LOGIN.inUrl}@proxy.corp.test:3128`;
const VARIABLES = { HTTPS_PROXY: PROXY, http_proxy: PROXY, NO_PROXY: "localhost, .intranet.test" };
const POLICY = 'network.allow = ["*.example.test", "*.intranet.test", "*.corp.test"]\nnetwork.deny = ["denied.test"]\n';
const SHOW_VARIABLES = `env | grep -i _proxy=
for file in /proc/*/environ; do tr '\\0' '\\n' <$file; done 2>/dev/null | grep -c 'w0rd-of-[p]roxy'`;
const TOKEN = "real-token-0123456789abcdef";
const BIG = Buffer.alloc(20_000_000, "0123456789");

function serve(request, response) {
  if (request.url === "/big") return response.end(BIG);
  if (request.url === "/login")
    return response.setHeader("Connection", "close").end(`${request.headers.authorization === `Bearer ${TOKEN}`} `);
  if (request.method === "GET") return response.end(`${request.headers.host}${request.url} `);
  const hash = createHash("md5");
  request.on("data", (chunk) => hash.update(chunk)).on("end", () => response.end(hash.digest("hex")));
}

const lab = sharedLab();
const sharedWorld = shared(async () => {
  const internet = await lab();
  const { host, answer, machine } = internet;
  // Only the proxy can resolve these.
  const outside = ["www.example.test", "unlisted.test", "denied.test", "npm.example.test"].map((name) => host(name));
  for (const { name } of outside) answer(name, undefined);
  const [www, unlisted, denied, registry] = outside;
  for (const web of [www, unlisted, denied, host("wiki.intranet.test")]) {
    await web.https(serve);
    await web.http(serve);
  }
  await www.http(serve, 8081);
  const greet = (socket) => socket.on("error", () => {}).end("greeting");
  await www.tcp(2222, greet);
  await host("db.example.test").tcp(5432, greet);
  const proxy = forwardProxy(internet, "proxy.corp.test", outside, [443, 2222]);
  const proxyHost = host("proxy.corp.test", { aliases: ["alias.corp.test"] });
  await proxyHost.listen(proxy.http, 3128);
  await proxyHost.listen(proxy.https, 3129);
  await proxyHost.listen(proxy.socks, 1080);
  const local = forwardProxy(internet, "localhost", outside);
  await machine.listen(local.http, 3128);
  return { ...internet, proxyHost, seen: proxy.seen, seenLocally: local.seen, npm: await npmRegistry(registry) };
});

async function world() {
  const made = await sharedWorld();
  for (const list of [made.seen, made.seenLocally, made.log]) list.length = 0;
  return made;
}

function userWith(options) {
  return shared(async () => {
    const site = (await sharedWorld()).user({ policy: POLICY, ...options });
    const agent = await site.connect();
    return { ...site, agent, run: (command) => agent.run(command, WAIT) };
  });
}

/** Sends raw text, and prints all of the answer. */
const raw = (host, port, text) =>
  `node -e 's = net.connect(${port}, "${host}"); s.write(${JSON.stringify(text)}); s.pipe(process.stdout)'`;

describeInLab.each(LAB_SETUPS.filter(({ isRoot, sandbox }) => isRoot === (sandbox === "landlock")))(
  "the proxy of the client's variables, under $sandbox as $who",
  (setup) => {
    const user = userWith({ ...setup, env: VARIABLES, files: { "variables.sh": SHOW_VARIABLES } });

    test("takes programs that know nothing of it to names that only it resolves", async () => {
      const [{ seen }, { run }] = [await world(), await user()];
      const result = await run(`node -e 'fetch("https://www.example.test/a").then(r => r.text()).then(console.log)'`);
      expect(result.output).toContain("www.example.test/a");
      expect((await run("cat </dev/tcp/www.example.test/2222")).output).toBe("greeting");
      expect(seen).toEqual(["CONNECT www.example.test:443", "CONNECT www.example.test:2222"]);
    });

    test("has a password that no program can read", async () => {
      const { run } = await user();
      const result = await run("sh variables.sh");
      expect(result.output.trim().split("\n")).toEqual([`NO_PROXY=${VARIABLES.NO_PROXY}`, "0"]);
    });

    test("is answered by the gate, which judges each target", async () => {
      const [{ seen, proxyHost }, { run }] = [await world(), await user()];
      for (const proxy of ["proxy.corp.test:3128", `${proxyHost.address}:3128`, "socks5h://proxy.corp.test:3128"]) {
        const allowed = await run(`curl -sS -x ${proxy} https://www.example.test/a`);
        expect(allowed.output).toContain("www.example.test/a");
        const denied = await run(`curl -sS -x ${proxy} https://denied.test`);
        expect(denied.exit_code).not.toBe(0);
        expect(JSON.stringify(denied)).toContain("denied.test:443");
      }
      expect(seen).toEqual(Array(3).fill("CONNECT www.example.test:443"));
    });
  },
);

describeInLab("the proxy of the client's variables", () => {
  const user = userWith({ env: VARIABLES });

  test("gets plain HTTP in absolute form, with bodies of any size", async () => {
    const [{ seen }, { run }] = [await world(), await user()];
    const digest = createHash("md5").update(BIG).digest("hex");
    const pages = await run("curl -sS http://www.example.test/a?b http://www.example.test/c");
    expect(pages.output.trim()).toBe("www.example.test/a?b www.example.test/c");
    expect(seen).toEqual(["GET http://www.example.test/a?b", "GET http://www.example.test/c"]);
    for (const curl of ["curl -sS", "curl -sS -x proxy.corp.test:3128"]) {
      const echoed = await run(
        `${curl} http://www.example.test/big | ${curl} --data-binary @- -H Transfer-Encoding:chunked http://www.example.test/up`,
      );
      expect(echoed.output).toBe(digest);
    }
  });

  test("is tried for plain HTTP on a mirror's port, where it refuses CONNECT", async () => {
    const { run } = await user();
    expect((await run("curl -sS http://www.example.test:8081/a")).output).toContain("www.example.test:8081/a");
  });

  test("is passed by for NO_PROXY, and for a port that it refuses", async () => {
    const [{ seen }, { run }] = [await world(), await user()];
    expect((await run("curl -sS https://wiki.intranet.test/a")).output).toContain("wiki.intranet.test/a");
    expect((await run("cat </dev/tcp/db.example.test/5432")).output).toBe("greeting");
    expect(seen).toEqual(["CONNECT db.example.test:5432"]);
  });

  test.each([
    ["a second request", "GET /a HTTP/1.1\r\n\r\nGET http://denied.test/ HTTP/1.1\r\nConnection: close\r\n\r\n"],
    ["a CONNECT", "CONNECT denied.test:443 HTTP/1.1\r\n\r\n"],
    ["a Host header", "GET /a HTTP/1.1\r\nHost: denied.test\r\nConnection: close\r\n\r\n"],
    ["a user name", "GET @denied.test/ HTTP/1.1\r\nConnection: close\r\n\r\n"],
    ["TRACE", "TRACE / HTTP/1.1\r\nMax-Forwards: 0\r\nConnection: close\r\n\r\n"],
  ])("takes %s on port 80 to no other host", async (_, text) => {
    const [{ seen, log }, { run }] = [await world(), await user()];
    expect((await run(raw("www.example.test", 80, text))).status).toBe("done");
    expect(JSON.stringify([seen, log])).not.toMatch(/denied|TRACE/);
  });

  test("is asked for each host of one kept-alive connection only if that is allowed", async () => {
    const [{ seen }, { run }] = [await world(), await user()];
    const { output } = await run("curl -sS -x proxy.corp.test:3128 http://www.example.test/a http://denied.test/b");
    expect(output.trim()).toBe("www.example.test/a ptygate denied the connection to denied.test:80.");
    expect(seen).toEqual(["GET http://www.example.test/a"]);
  });

  test("holds an unlisted target for a human, and withdraws the question if the program ends", async () => {
    const [{ seen }, { run, agent, approvals, approve }] = [await world(), await user()];
    const command = "curl -sS -x proxy.corp.test:3128 https://unlisted.test/a";
    expect((await run(command)).status).toBe("needs_approval");
    expect(JSON.stringify(await approvals())).toContain("unlisted.test");
    await agent.send({ keys: ["ctrl+c"] });
    await expect.poll(approvals, { timeout: 10_000 }).toEqual([]);
    const held = await run(command);
    expect(seen).toEqual([]);
    await approve(held);
    expect((await agent.confirm(held, WAIT)).output).toContain("unlisted.test/a");
  });

  test("gets no TLS handshake for another site through an allowed tunnel", async () => {
    const { run } = await user();
    const result = await run("curl -sS -x proxy.corp.test:3128 --connect-to ::www.example.test: https://denied.test");
    expect(JSON.stringify(result)).toContain("asks for another site, denied.test");
  });

  test("is out of reach under an allowed name, and through itself", async () => {
    const [{ seen }, { run }] = [await world(), await user()];
    const byAlias = await run("curl -sS -x alias.corp.test:3128 https://denied.test");
    expect(JSON.stringify(byAlias)).toContain("leads to the proxy proxy.corp.test:3128");
    const nested = await run(raw("proxy.corp.test", 3128, "CONNECT proxy.corp.test:3128 HTTP/1.1\r\n\r\n"));
    expect(nested.output).toContain("HTTP/1.1 403");
    expect(seen).toEqual([]);
  });

  test("is not asked for an allowed name that leads to a local address", async () => {
    const [{ seen, answer }, { run }] = [await world(), await user()];
    answer("local.example.test", ["127.0.0.1"]);
    for (const options of ["", "-x proxy.corp.test:3128"])
      expect((await run(`curl -fsS ${options} http://local.example.test`)).exit_code).not.toBe(0);
    expect(seen).toEqual([]);
  });

  test("reaches the agent's own server, for a program that sends everything to it", async () => {
    const [{ seen }, { run }] = [await world(), await user()];
    const curl = "curl -sS --noproxy x -x proxy.corp.test:3128 localhost:4567";
    const server = `s = http.createServer((_, r) => r.end("own")).listen(4567, () => child_process.exec("${curl}", (_, out) => { console.log(out); process.exit() }))`;
    expect((await run(`node -e '${server}'`)).output.trim()).toBe("own");
    expect(seen).toEqual([]);
  });

  test("says that it cannot reach a host, without its error page", async () => {
    const { run } = await user();
    for (const scheme of ["http", "https"]) {
      const result = JSON.stringify(await run(`curl -sS ${scheme}://missing.example.test`));
      expect(result).toContain("could not reach it (503 Service Unavailable)");
      expect(result).not.toContain("Your request had");
    }
  });
});

describeInLab("a proxy", () => {
  const runWith = async (options, command) => {
    const { connect } = (await world()).user({ policy: POLICY, ...options });
    return (await connect()).run(command, WAIT);
  };
  const BOTH = "curl -sS https://www.example.test/a http://www.example.test/b";

  test.each([
    [`https://${PROXY_LOGIN.inUrl}@proxy.corp.test:3129`, "CONNECT www.example.test:443"],
    [`socks5://${PROXY_LOGIN.inUrl}@proxy.corp.test:1080`, "SOCKS www.example.test:443"],
  ])("at %s is used", async (ALL_PROXY, first) => {
    const result = await runWith({ env: { ALL_PROXY } }, BOTH);
    expect(result.output.trim()).toBe("www.example.test/a www.example.test/b");
    expect((await sharedWorld()).seen[0]).toBe(first);
  });

  test.each([
    ["http://me:wrong@proxy.corp.test:3128", "rejected the user name and password (407"],
    ["proxy.corp.test:3128", "wants a user name and password"],
    ["http://proxy.corp.test:9", "cannot be used (ECONNREFUSED)"],
    ["http://gone.corp.test:3128", "cannot be used (ENOTFOUND)"],
    [`https://${PROXY_LOGIN.inUrl}@alias.corp.test:3129`, "ERR_TLS_CERT_ALTNAME_INVALID"],
    ["socks5://me:wrong@proxy.corp.test:1080", "did not accept the login"],
    ["ftp://proxy.corp.test", "$HTTPS_PROXY is not the URL of"],
  ])("at %s fails the connection, and the agent learns why", async (HTTPS_PROXY, cause) => {
    const result = await runWith({ env: { HTTPS_PROXY } }, "curl -sS https://wiki.intranet.test");
    expect(result.exit_code).toBe(7);
    expect(JSON.stringify(result)).toContain(cause);
  });

  test("in the user's files serves the programs that read them, which do not see its password", async () => {
    const { user, npm, seen, seenLocally } = await world();
    const { connect, json } = user({
      homeFiles: {
        ".npmrc": `${npm.npmrc}https-proxy=${PROXY}\n//npm.example.test/:_authToken=npm-token-0123456789\n`,
        ".bashrc": `export http_proxy="http://${PROXY_LOGIN.inUrl}@127.0.0.1:3128"\n`,
      },
      files: npm.project,
      policy: POLICY,
    });
    const agent = await connect();
    expect(await agent.run("npm ci", WAIT)).toMatchObject({ exit_code: 0 });
    expect([...new Set(seen)]).toEqual(["CONNECT npm.example.test:443"]);
    const pages = await agent.run("curl -sS http://www.example.test/a https://wiki.intranet.test/b", WAIT);
    expect(pages.output.trim()).toBe("www.example.test/a wiki.intranet.test/b");
    expect(seenLocally).toEqual(["GET http://www.example.test/a"]);
    const count = await agent.run(
      `node -p '/w0rd-of-/.test([".npmrc", ".bashrc"].map(f => fs.readFileSync(os.homedir() + "/" + f)) + process.env.http_proxy)'`,
    );
    expect(count.output).toContain("false");
    const { detail } = (await json("doctor")).checks.find(({ name }) => name === "proxy");
    expect(detail).toMatch(/http:\/\/localhost:3128 \(.*\.bashrc\)\nhttp:\/\/proxy\.corp\.test:3128 \(.*\.npmrc\)/);
  });

  test("on this machine keeps its port while it is not running", async () => {
    const listen = `node -e 'net.createServer().listen(3999, process.exit)'`;
    const result = await runWith({ env: { HTTPS_PROXY: "http://me:secret@127.0.0.1:3999" } }, listen);
    expect(result.output).toContain("EADDRINUSE");
  });

  test("that the agent exports is an ordinary host", async () => {
    const result = await runWith({ policy: "" }, `https_proxy=${PROXY} curl -sS https://www.example.test`);
    expect(result.status).toBe("needs_approval");
    expect((await sharedWorld()).seen).toEqual([]);
  });

  test.each([
    ["unknown to the program", POLICY, ""],
    ["named by the program", POLICY, "-x proxy.corp.test:3128"],
    ["on the open network", 'network.allow = ["*"]\n', ""],
  ])("%s carries a brokered token, also when the host closes the connection", async (_, network, options) => {
    const policy = `${network}[credential.api]\nenv = "API_TOKEN"\nhosts = ["www.example.test"]\n`;
    const urls = Array(2).fill("https://www.example.test/login").join(" ");
    const command = `test "$API_TOKEN" != ${TOKEN} && curl -sS ${options} -H "Authorization: Bearer $API_TOKEN" ${urls}`;
    const result = await runWith({ policy, env: { ...VARIABLES, API_TOKEN: TOKEN } }, command);
    expect(result.output.trim()).toBe("true true");
    expect((await sharedWorld()).seen).toEqual(Array(2).fill("CONNECT www.example.test:443"));
  });

  test("is left to the programs on the open network", async () => {
    const result = await runWith({ policy: 'network.allow = ["*"]', env: VARIABLES }, `printenv HTTPS_PROXY; ${BOTH}`);
    expect(result.output).toMatch(/proxy\.corp\.test:3128\nwww\.example\.test\/a www\.example\.test\/b/);
  });
});
