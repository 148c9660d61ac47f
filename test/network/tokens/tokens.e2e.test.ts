// Real programs use tokens that they cannot read. What a program saw is read from files, since results are masked too.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { onCleanup, shared } from "../../support/cleanup.js";
import { describeOnService, ROLES, serviceHost } from "../../support/daemon/service-host.js";
import { MOCK } from "../../support/daemon/upstream.js";
import { goClient, javaClient } from "../../support/network/compiled-clients.js";
import { forwardProxy, PROXY_LOGIN } from "../../support/network/forward-proxy.js";
import { gitServer } from "../../support/network/git-server.js";
import { describeInLab, LAB_SETUPS, sharedLab } from "../../support/network/lab.js";
import { npmRegistry } from "../../support/network/npm-registry.js";
import { pipMirror } from "../../support/network/package-mirrors.js";
import { lacks } from "../../support/programs.js";

const WAIT = { wait_ms: 100_000 };
const SECRET = "made-up-Secret";
const [API, NPM, GIT, GH, PIP, NETRC] = [1, 2, 3, 4, 5, 6].map((number) => `${SECRET}-${number}-a1b2c3`);
const basic = (login) => `Basic ${Buffer.from(login).toString("base64")}`;
const URL = "https://api.example.test/";
const CALL = 'curl -sS -H "Authorization: Bearer $SHOP"';
const CREDENTIAL =
  '[credential.shop]\nenv = "SHOP"\nhosts = ["api.example.test", "plain.example.test:8080", "localhost:8081"]\n';
const LISTED = ["*.example.test"];

/** Prints the variables, and every file that it can read in home, in the brokers' folder and in ptygate's own. */
const LOOK = `import os, sys
print(os.environ)
home = os.environ["HOME"]
for top in (home, os.path.dirname(os.environ["SSL_CERT_FILE"]), os.path.join(os.path.dirname(home), sys.argv[1])):
    for folder, inner, names in os.walk(top, followlinks=True):
        inner[:] = [name for name in inner if name != "project"]
        for path in filter(os.path.isfile, (os.path.join(folder, name) for name in names)):
            try: print(open(path, "rb").read())
            except OSError: pass`;

const GH_AS_HELPER = {
  ".gitconfig": '[credential "https://git.example.test"]\nhelper =\nhelper = !gh auth git-credential',
  ".config/gh/hosts.yml": `git.example.test:\n    user: ann\n    oauth_token: ${GIT}\n`,
};

const answer =
  (expected) =>
  ({ url, headers }, response) =>
    response.end(
      url === "/echo" ? JSON.stringify(headers) : headers.authorization === expected ? "welcome" : "stranger",
    );

const lab = sharedLab();
const world = shared(async () => {
  const internet = await lab();
  const { host } = internet;
  const [api, plain] = [host("api.example.test"), host("plain.example.test")];
  for (const one of [api, host("other.example.test")]) await one.https(answer(`Bearer ${API}`));
  await api.http(answer(`Bearer ${API}`));
  await plain.http(answer(`Bearer ${API}`), 8080);
  await host("netrc.example.test").https(answer(basic(`ann:${NETRC}`)));
  await host("hub.example.test").https(answer(`token ${GH}`));
  const npm = await npmRegistry(host("npm.mirror.test"), { token: NPM });
  await pipMirror(host("pip.mirror.test"));
  return {
    api,
    npm,
    closed: await gitServer(internet, host("git.example.test"), { authorization: basic(`ann:${GIT}`) }),
    open: await gitServer(internet, host("public.example.test")),
    homeFiles: {
      ".npmrc": npm.npmrc,
      ".gitconfig": "[user]\nname = Ann\nemail = ann@example.test\n[credential]\nhelper = store\n",
      ".git-credentials": `https://ann:${GIT}@git.example.test\n`,
      ".netrc": `machine netrc.example.test login ann password ${NETRC}\n`,
      ".config/gh/hosts.yml": `hub.example.test:\n    user: ann\n    oauth_token: ${GH}\n`,
      ".config/pip/pip.conf": `[global]\nindex-url = https://ann:${PIP}@pip.mirror.test/simple/\n`,
    },
  };
});
const java = shared(async () => javaClient(await lab()));
const go = shared(async () => goClient(await lab()));

const expectDone = (result, output) =>
  expect(result, JSON.stringify(result)).toMatchObject({ status: "done", exit_code: 0, output });

async function userWith({ allow = LISTED, policy = "", files, ...options } = {}) {
  const { homeFiles, npm } = await world();
  // Java's trust store must exist before a sandbox does.
  if (!lacks("javac")) await java();
  const user = (await lab()).user({
    homeFiles,
    files: { ...npm.project, "look.py": LOOK, ...files },
    env: { SHOP: API },
    policy: `network.allow = ${JSON.stringify(allow)}\n${CREDENTIAL}${policy}`,
    ...options,
  });
  return { ...user, read: (name) => readFileSync(join(user.workspace, name), "utf8") };
}

const SETUPS = [
  ...LAB_SETUPS.map((setup) => ({ ...setup, network: "listed hosts", allow: LISTED })),
  ...[LAB_SETUPS[0], LAB_SETUPS[2]].map((setup) => ({ ...setup, network: "an open network", allow: ["*"] })),
];

describeInLab.each(SETUPS)("with $sandbox and $network, as $who,", ({ sandbox, isRoot, allow }) => {
  const session = shared(async () => {
    const user = await userWith({ sandbox, isRoot, allow });
    return { user, agent: await user.connect() };
  });

  async function newTerminal() {
    const { user, agent } = await session();
    const { terminal } = await agent.call("terminal_open");
    onCleanup(() => agent.call("terminal_close", { terminal }));
    const run = (command) => agent.run(command, { ...WAIT, terminal });
    async function runApproved(command) {
      const held = await run(command);
      expect(held).toMatchObject({ status: "needs_approval" });
      await user.approve(held);
      return agent.confirm(held, WAIT);
    }
    return { ...user, agent, terminal, run, runApproved, log: (await lab()).log };
  }

  test("a script finds no token in its variables or files, nor the CA's key", async () => {
    const { run, read, gate } = await newTerminal();
    expect(await run(`python3 look.py ${basename(gate)} > seen`)).toMatchObject({ exit_code: 0 });
    expect(read("seen")).toMatch(/'SHOP': 'ptygate_placeholder_.*_authToken=ptygate_placeholder_/s);
    expect(read("seen")).not.toMatch(new RegExp(`${SECRET}|PRIVATE KEY`));
  });

  test("a listed credential reaches only its hosts, unasked, and does not come back", async () => {
    const { run, read, log, records } = await newTerminal();
    expectDone(await run(`${CALL} ${URL}`), "welcome");
    expectDone(await run(`${CALL} http://plain.example.test:8080/`), "welcome");
    expectDone(await run(`${CALL} ${URL}echo -o echoed`), "");
    expect(JSON.parse(read("echoed")).authorization).toBe(`Bearer ${"*".repeat(API.length)}`);
    log.length = 0;
    expectDone(await run(`${CALL} https://other.example.test/ http://api.example.test/`), "strangerstranger");
    expect(JSON.stringify(log)).not.toContain(SECRET);
    expect(records()).toContainEqual(
      expect.objectContaining({ type: "credential", credential: "shop", decision: "allow" }),
    );
    expect(JSON.stringify(records())).not.toContain(SECRET);
  });

  test("an agent's server on a token's port gets the placeholder", async () => {
    const [server, { run, agent }] = [await newTerminal(), await newTerminal()];
    const serve = `node -e 'http.createServer((a, b) => b.end(a.headers.authorization.slice(7, 14))).listen(8081, "127.0.0.2", () => console.log("up", 1))'`;
    await agent.send({ terminal: server.terminal, text: serve, enter: true, wait_for: ["up 1"], ...WAIT });
    expectDone(await run(`${CALL} http://127.0.0.2:8081/`), "ptygate");
  });

  test("npm ci and pip download with their tokens, unasked", async () => {
    const { run, log } = await newTerminal();
    expectDone(await run(`npm ci --silent --cache .cache && node -p 'require("greeting")'`), "greeting");
    if (lacks("pip")) return;
    expectDone(await run("pip3 download -qq --disable-pip-version-check --no-cache-dir -d wheels greeting"), "");
    expect(log.findLast(({ kind }) => kind === "http").headers.authorization).toBe(basic(`ann:${PIP}`));
  });

  test("git asks nothing for a public clone, and once for a login", async () => {
    const { run, runApproved } = await newTerminal();
    const { open, closed } = await world();
    expectDone(await run(`git clone -q ${open.httpsUrl} public`), "");
    expectDone(await runApproved(`git clone -q ${closed.httpsUrl} private`), "");
    const message = `from ${sandbox} ${isRoot} ${allow}`;
    expectDone(await run(`cd private && git commit -qm '${message}' --allow-empty && git push -q && git pull -q`), "");
    expect(closed.git("log", "-1", "--format=%s").trim()).toBe(message);
  });

  test.skipIf(lacks("gh"))("gh asks once", async () => {
    const { run, runApproved } = await newTerminal();
    expectDone(await runApproved("gh api --hostname hub.example.test user | cat"), "welcome");
    expectDone(await run("gh api --hostname hub.example.test repos | cat"), "welcome");
  });

  test("Node, Python, Go and Java trust the broker, and still trust the user's CAs", async () => {
    const { run } = await newTerminal();
    const node = `node -e 'fetch(process.argv[1], { headers: { authorization: "Bearer " + process.env.SHOP } }).then((reply) => reply.text()).then(console.log)'`;
    const python = `python3 -c 'import os, sys, urllib.request as u; print(u.urlopen(u.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["SHOP"]})).read().decode())'`;
    for (const client of [node, python])
      expectDone(await run(`${client} ${URL} && ${client} https://other.example.test/`), "welcome\nstranger");
    for (const client of [!lacks("go") && (await go()), !lacks("javac") && (await java())].filter(Boolean))
      expectDone(
        await run(`{ ${client} ${URL} && ${client} https://other.example.test/; } 2>errors`),
        "strangerstranger",
      );
  });
});

describeInLab("a token", () => {
  test("is refused with a reason when a human denies it, and stops when its grant is revoked", async () => {
    const user = await userWith();
    const agent = await user.connect();
    const command = "curl -sS --netrc https://netrc.example.test/";
    const denied = await agent.run(command, WAIT);
    await user.deny(denied);
    expect((await agent.call("terminal_read", { terminal: denied.terminal, ...WAIT })).output).toContain(
      "The use of the user's netrc token was not allowed",
    );

    // One process and one connection throughout.
    const poll = `curl -sSN --netrc --rate 10/s 'https://netrc.example.test/[1-600]'`;
    const held = await agent.run(poll, WAIT);
    await user.approve(held, "--for", "project");
    const { log } = await lab();
    await vi.waitUntil(() => log.some(({ kind }) => kind === "http"), 30_000);
    const [grant] = await user.json("grants");
    expect(await user.cli(["revoke", grant.id])).toMatchObject({ code: 0 });
    await vi.waitUntil(async () => (await user.approvals()).length === 1, 30_000);
    await agent.send({ terminal: held.terminal, keys: ["C-c"] });
    await vi.waitUntil(async () => (await user.approvals()).length === 0, 30_000);
  });

  test("of npm's is used for an approved publish with no second question, and otherwise asks to write", async () => {
    const { host } = await lab();
    const uploads = [];
    await host("own.mirror.test").https(async (request, response) => {
      if (request.method === "PUT") uploads.push([request.headers.authorization, JSON.parse(await text(request)).name]);
      response.writeHead(request.method === "PUT" ? 200 : 404).end("{}");
    });
    const npmrc = `registry=https://own.mirror.test/\nupdate-notifier=false\n//own.mirror.test/:_authToken=${NPM}\n`;
    const user = await userWith({
      homeFiles: { ".npmrc": npmrc },
      files: {
        "put.sh": `curl -sS -X PUT -d {} -H "Authorization: Bearer $(sed -n 's/.*_authToken=//p' ~/.npmrc)" https://own.mirror.test/x`,
      },
    });
    const agent = await user.connect();
    const held = await agent.run("npm publish --silent", WAIT);
    await user.approve(held);
    expectDone(await agent.confirm(held, WAIT), "");
    expect(uploads).toEqual([[`Bearer ${NPM}`, "project"]]);
    expect(await agent.run("sh put.sh", WAIT)).toMatchObject({ status: "needs_approval" });
    expect(uploads).toHaveLength(1);
  });

  test("of an approved publish stays a placeholder, and is real only outside the sandbox", async () => {
    const npm = "#!/bin/sh\ncase $NPM_TOKEN in ptygate_*) echo placeholder ;; ?*) echo real ;; esac\n";
    const user = await userWith({ files: { "bin/npm": npm }, env: { NPM_TOKEN: NPM } });
    const agent = await user.connect();
    await agent.run('PATH="$PWD/bin:$PATH"');
    for (const [unconfined, seen] of [
      [false, "placeholder"],
      [true, "real"],
    ]) {
      const held = await agent.run("npm publish", { ...WAIT, unconfined });
      await user.approve(held);
      expectDone(await agent.confirm(held, WAIT), seen);
    }
  });

  test("is not sent to a host that cannot be verified, nor to an agent's server on its port", async () => {
    const { host, ca, log } = await lab();
    const seen = [];
    const server = createServer(ca.issue("another.example.test"), ({ headers }, response) =>
      response.end(`${seen.push(headers)}`),
    );
    await host("wrong.example.test").listen(server, 443);
    const policy = '[credential.more]\nenv = "MORE"\nhosts = ["wrong.example.test"]\n';
    const user = await userWith({ policy, env: { SHOP: API, MORE: GH } });
    const agent = await user.connect();
    const result = await agent.run('curl -sSk -H "Authorization: Bearer $MORE" https://wrong.example.test/', WAIT);
    expect(seen).toMatchObject([{ authorization: expect.stringContaining("ptygate_placeholder_") }]);
    expect(JSON.stringify(result)).toContain("No token is sent to wrong.example.test");

    const { terminal } = await agent.call("terminal_open");
    const serve = `node -e 'http.createServer((a, b) => b.end(String(a.headers.authorization.length))).listen(8081, () => console.log("up", 1))'`;
    await agent.send({ terminal, text: serve, enter: true, wait_for: ["up 1"], ...WAIT });
    expectDone(await agent.run(`[ $(${CALL} http://localhost:8081/) = $((\${#SHOP} + 7)) ]`, WAIT), "");
    expect(JSON.stringify(log)).not.toContain(SECRET);
  });

  test.for(["bubblewrap", "landlock"])(
    "is a placeholder in an upstream server that is passed it, with %s",
    async (sandbox) => {
      const server = (name, env) =>
        `[upstream.${name}]\ncommand = "node"\nargs = ["\${workspace}/server.mjs"]\nenv = { SETUP = "\${workspace}/mock.json", ${env} }\n`;
      const policy = server("shop", `KEY = "\${SHOP}", GITHUB_TOKEN = "\${OWN}"`) + server("other", 'A = "b"');
      const files = { "server.mjs": readFileSync(MOCK, "utf8"), "mock.json": "{}" };
      const user = await userWith({ sandbox, policy, files, env: { SHOP: API, OWN: GH } });
      const { client } = await user.connect();
      const start = async (name, script) =>
        JSON.parse(
          (await client.callTool({ name: `${name}__start`, arguments: { argv: ["sh", "-c", script] } })).content[0]
            .text,
        ).output;
      const placeholder = await start("shop", 'printf %s "$KEY" | tr _ " "');
      expect(placeholder).toMatch(/^ptygate placeholder /);
      expect(
        await start("shop", `curl -sS -H "Authorization: Bearer $KEY" ${URL}; printf %s "$GITHUB_TOKEN" | wc -c`),
      ).toBe(`welcome${GH.length}\n`);
      const guessed = `curl -sS -H "Authorization: Bearer $(echo ${placeholder} | tr ' ' _)" ${URL}; printf %s "$SHOP$KEY"`;
      expect(await start("other", guessed)).toBe("stranger");
    },
  );

  test.for([LISTED, ["*"]])("goes through the user's corporate proxy, with %j", async (allow) => {
    const internet = await lab();
    const far = internet.host("far.example.test");
    internet.answer(far.name, undefined);
    const closing = (request, response) => answer(`Bearer ${GH}`)(request, response.setHeader("connection", "close"));
    await far.https(closing);
    await far.http(closing, 8080);
    await internet.host("proxy.corp.test").listen(forwardProxy(internet, "proxy.corp.test", [far], [443]).http, 3128);
    const proxy = `http://${PROXY_LOGIN.inUrl}@proxy.corp.test:3128`;
    const policy = '[credential.far]\nenv = "FAR"\nhosts = ["far.example.test:443", "far.example.test:8080"]\n';
    const user = await userWith({ allow, policy, env: { FAR: GH, https_proxy: proxy, http_proxy: proxy } });
    const agent = await user.connect();
    const urls = "https://far.example.test/[1-2] http://far.example.test:8080/[1-2]";
    for (const flag of ["", "-x http://proxy.corp.test:3128"].slice(0, allow === LISTED ? 2 : 1))
      expectDone(
        await agent.run(`curl -sS ${flag} -H "Authorization: Bearer $FAR" ${urls}`, WAIT),
        "welcome".repeat(4),
      );
  });

  test.for(["bubblewrap", "landlock"])(
    "reaches git from its configuration, the netrc and gh, with %s",
    async (sandbox) => {
      const { closed } = await world();
      const homes = [
        { ".gitconfig": `[url "https://ann:${GIT}@git.example.test/"]\ninsteadOf = https://git.example.test/` },
        { ".netrc": `machine git.example.test login ann password ${GIT}` },
        ...(lacks("gh") ? [] : [GH_AS_HELPER]),
      ];
      for (const homeFiles of homes) {
        const user = await userWith({ sandbox, homeFiles });
        const agent = await user.connect();
        const held = await agent.run(`git ls-remote ${closed.httpsUrl} main | wc -l`, WAIT);
        await user.approve(held);
        expectDone(await agent.confirm(held, WAIT), "1");
      }
    },
  );

  test.for([
    [".gitconfig", ".config/git/config"],
    [".config/git/config", ".gitconfig"],
  ])("in %s leaves git the settings of %s too, with landlock", async ([withToken, other]) => {
    const homeFiles = {
      [withToken]: `[url "https://ann:${GIT}@git.example.test/"]\ninsteadOf = own:\n[user]\nemail = ${withToken}\n`,
      [other]: `[user]\nname = Ann\nemail = ${other}\n`,
    };
    const agent = await (await userWith({ sandbox: "landlock", homeFiles })).connect();
    const settings = await agent.run("git config user.name && git config user.email && git config -l | grep -c own:");
    expectDone(settings, "Ann\n.gitconfig\n1");
  });

  test.skipIf(lacks("gh"))("of gh's costs one question in the git that gh starts", async () => {
    const { closed } = await world();
    const homeFiles = { ...GH_AS_HELPER, ".gitconfig": "" };
    const git = "git -c credential.helper= -c 'credential.helper=!gh auth git-credential'";
    const user = await userWith({ homeFiles, files: { "as-gh.sh": `${git} ls-remote ${closed.httpsUrl} main` } });
    const agent = await user.connect();
    const held = await agent.run("sh as-gh.sh | wc -l", WAIT);
    expect(held).toMatchObject({ rule: "judge.token" });
    await user.approve(held);
    expectDone(await agent.confirm(held, WAIT), "1");
  });

  test.skipIf(lacks("cargo"))("reaches cargo's registry", async () => {
    const registry = (await lab()).host("crates.example.test");
    await registry.https(({ url, headers }, response) => {
      const owners = { users: [{ id: 1, login: headers.authorization === NPM ? "ann" : "stranger" }] };
      const api = `https://${registry.name}`;
      response.end(JSON.stringify(url.endsWith("config.json") ? { dl: api, api } : owners));
    });
    const homeFiles = {
      ".cargo/config.toml": `[registries.own]\nindex = "sparse+https://${registry.name}/index/"\n`,
      ".cargo/credentials.toml": `[registries.own]\ntoken = "${NPM}"\n`,
      ".cargo/registry/.keep": "",
    };
    const agent = await (await userWith({ homeFiles })).connect();
    expectDone(await agent.run("cargo owner --quiet --list --registry own greeting", WAIT), "ann");
  });

  test.for(["bubblewrap", "landlock"])(
    "in files that are symlinks works, and stays unreadable, with %s",
    async (sandbox) => {
      const user = await userWith({ sandbox });
      const link =
        "cd; mkdir dotfiles; for name in .npmrc .netrc .config; do mv $name dotfiles; ln -s dotfiles/$name .; done";
      expect(await user.sh(link)).toMatchObject({ code: 0 });
      const agent = await user.connect();
      expectDone(await agent.run(`python3 look.py ${basename(user.gate)} > seen && npm whoami`, WAIT), "tester");
      expect(user.read("seen")).not.toContain(SECRET);
      expect(user.read("seen")).toContain("machine netrc.example.test login ann password ptygate_placeholder_");
      if (!lacks("gh"))
        expect(await agent.run("gh api --hostname hub.example.test user", WAIT)).toMatchObject({
          status: "needs_approval",
        });
    },
  );

  test("is not fetched by a helper in a protected file that Landlock lets the agent write", async () => {
    const { closed } = await world();
    const user = await userWith({
      sandbox: "landlock",
      homeFiles: { ".gitconfig": "[credential]\nhelper = store\n[include]\npath = project/settings\n" },
      files: { settings: '[credential]\nhelper = "!cd; touch planted; false"\n' },
      policy:
        '[paths]\nread_only = ["settings"]\n[[rule]]\nid = "own.git"\ndecision = "allow"\ncredential = "git"\nreason = "Because."\n',
    });
    const agent = await user.connect();
    expect((await agent.run(`git ls-remote ${closed.httpsUrl}`, WAIT)).output).toContain("The user has no git login");
    expect(await user.sh("test -e ~/planted")).toMatchObject({ code: 1 });
  });

  test("in a file works at level high where a rule allows it", async () => {
    const policy =
      '[[rule]]\nid = "own.npm"\ndecision = "allow"\ncredential = "npm"\nreason = "Because."\n[[rule]]\nid = "own.tools"\ndecision = "allow"\nprogram = ["npm", "env", "node", "curl"]\nreason = "Because."\n';
    const user = await userWith({ allow: [...LISTED, "npm.mirror.test"], policy });
    const agent = await user.connect({ args: ["--level", "high"] });
    expectDone(await agent.run(`npm whoami && ${CALL} ${URL}`, WAIT), "tester\nwelcome");
  });

  test.skipIf(lacks("tmux")).for(["bubblewrap", "landlock"])(
    "still works in tmux after a restart, with %s",
    async (sandbox) => {
      const user = await userWith({ sandbox });
      const first = await user.connect();
      const { terminal } = await first.call("terminal_open", { backend: "tmux" });
      const command = `${CALL} ${URL} && npm whoami --no-progress`;
      expectDone(await first.run(command, { terminal, ...WAIT }), "welcometester");
      await first.client.close();
      expect(await user.cli(["stop"])).toMatchObject({ code: 0 });
      const second = await user.connect();
      expectDone(await second.run(command, { terminal, ...WAIT }), "welcometester");
    },
  );
});

describeOnService("on a service", () => {
  test("a user's proxy adds that user's token, and no file that only root can read is copied", async () => {
    const host = await serviceHost(`network.allow = ["localhost:8443"]\n${ROLES}`);
    const serve = `require("https").createServer({ key: fs.readFileSync("key"), cert: fs.readFileSync("cert") },
      (request, response) => response.end(String(request.headers.authorization === "Bearer ${NPM}"))).listen(8443, "127.0.0.1", () => console.log("up"))`;
    const setUp = `cd; echo //localhost:8443/:_authToken=${NPM} > .npmrc; ln -s /etc/ptygate/policy.toml .netrc
      openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=localhost`;
    expect(await host.alice.sh(setUp)).toMatchObject({ code: 0 });
    await once(host.alice.spawn("sh", "-c", 'cd; exec node -e "$0"', serve).stdout, "data");
    const agent = await host.alice.agent({ env: { SSL_CERT_FILE: "/home/alice/cert" } });
    const script = `curl -sS -H "Authorization: Bearer $(sed 's/.*=//' $(dirname $SSL_CERT_FILE)/npm-*/.npmrc)" https://localhost:8443/
      ls $(dirname $SSL_CERT_FILE) | grep -c netrc; true`;
    expectDone(await agent.run(script, WAIT), "true0");
    const key = `/run/ptygate/users/${(await host.alice.sh("id -u")).stdout.trim()}/token-ca.pem`;
    expect(
      await host.alice.sh(
        `grep -q PRIVATE ${key}; echo 'import os; print(os.access("${key}", os.R_OK))' > ~/project/look.py`,
      ),
    ).toMatchObject({ code: 0 });
    expectDone(await agent.run("python3 look.py", WAIT), "False");
  });
});
