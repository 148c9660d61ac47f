// Ordinary work, at the default level, with no proxy variables. Only the first login over SSH may ask.
import { expect, test } from "vitest";
import { onCleanup, shared } from "../support/cleanup.js";
import { goClient, javaClient } from "../support/network/compiled-clients.js";
import { gitServer } from "../support/network/git-server.js";
import { describeInLab, LAB_SETUPS, sharedLab } from "../support/network/lab.js";
import { CA_FILE } from "../support/network/mock-internet.js";
import { npmRegistry } from "../support/network/npm-registry.js";
import { cargoMirror, goMirror, pipMirror } from "../support/network/package-mirrors.js";
import { postgresServers } from "../support/network/postgres.js";
import { sshServer } from "../support/network/ssh-server.js";
import { lacks } from "../support/programs.js";

const WEB = "https://www.example.test/";
const WAIT = { wait_ms: 100_000 };

/** The package mirrors are not listed: the gate finds them in the user's own configuration. */
const LISTED = ["www.example.test", "*.other.test", "git.example.test", "db.example.test:5432", "localhost:5432"];

const lab = sharedLab();
const world = shared(async () => {
  const internet = await lab();
  const { host } = internet;
  const intranet = host("intranet.other.test", { addresses: ["10.1.2.3"] });
  internet.answer(intranet.name, undefined);
  internet.machine.addToHostsFile(intranet.address, "unlisted.test", "first.other.test", intranet.name);
  for (const web of [host("www.example.test"), host("six.other.test", { addresses: ["2001:db8:1::600"] }), intranet]) {
    await web.https((_, response) => response.end("hello"));
  }
  const forge = host("git.example.test");
  const npm = await npmRegistry(host("npm.mirror.test"));
  return {
    repository: await gitServer(internet, forge),
    npm,
    homeFiles: {
      ".npmrc": npm.npmrc,
      // A sandbox makes Go's cache writable only in a `~/go` that exists.
      "go/bin/.keep": "",
      ...(await sshServer(internet, forge)).homeFiles,
      ...(await pipMirror(host("pip.mirror.test"))),
      ...(await cargoMirror(host("cargo.mirror.test"))),
      ...(await goMirror(host("go.mirror.test"))),
    },
  };
});
const java = shared(async () => javaClient(await lab()));
const go = shared(async () => goClient(await lab()));
const databases = shared(async () => {
  const internet = await lab();
  await postgresServers(internet, internet.host("db.example.test"));
});

const filesOf = ({ npm }) => ({
  "install/package.json": "{}",
  "ci/package.json": npm.project["package.json"],
  "ci/package-lock.json": npm.project["package-lock.json"],
  "crate/Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\ngreeting = "1"\n',
  "crate/src/main.rs": 'fn main() { print!("{}", greeting::TEXT) }\n',
  "module/go.mod": "module app\ngo 1.19\nrequire example.com/greeting v1.0.0\n",
});

const cloneAndPush = (url, folder) =>
  `git clone -q ${url} ${folder} && git -C ${folder} commit -qm ${folder} --allow-empty && git -C ${folder} push -q &&
   git -C ${folder} pull -q && git -C ${folder} log -1 --format=%s origin/main`;

async function psql(settings) {
  await databases();
  return `psql -XAt "${settings} user=tester dbname=postgres" -c "show cluster_name"`;
}

const JOBS = [
  { job: "curl", command: () => `curl -sS ${WEB}` },
  { job: "curl to a host with only IPv6", command: () => "curl -sS https://six.other.test" },
  { job: "curl to a private address in /etc/hosts", command: () => "curl -sS https://intranet.other.test" },
  { job: "git over HTTPS", command: ({ repository }) => cloneAndPush(repository.httpsUrl, "https"), output: "https" },
  {
    job: "npm install",
    command: () => `(cd install && npm install --silent greeting && node -p 'require("greeting")')`,
    output: "greeting",
  },
  {
    job: "npm ci",
    command: () => `(cd ci && npm ci --silent --cache .cache && node -p 'require("greeting")')`,
    output: "greeting",
  },
  { job: "Node's fetch", command: () => `node -e 'fetch("${WEB}").then((reply) => reply.text()).then(console.log)'` },
  {
    job: "Python's urllib",
    command: () => `python3 -c 'import urllib.request as u; print(u.urlopen("${WEB}").read().decode())'`,
  },
  { job: "Java", needs: "javac", command: async () => `${await java()} ${WEB}` },
  {
    job: "psql to a remote database",
    needs: "postgres",
    command: () => psql(`host=db.example.test sslmode=verify-full sslrootcert=${CA_FILE}`),
    output: "remote",
  },
  { job: "psql to a local database", needs: "postgres", command: () => psql("host=localhost"), output: "local" },
  {
    job: "pip",
    needs: "pip",
    command: () =>
      "pip3 install -qq --disable-pip-version-check --target wheels greeting && python3 wheels/greeting.py",
  },
  { job: "cargo", needs: "cargo", command: () => "(cd crate && cargo run --quiet)" },
  { job: "a Go program", needs: "go", command: async () => `${await go()} ${WEB}` },
  {
    job: "go mod download",
    needs: "go",
    command: () => "(cd module && go mod download && cat ~/go/pkg/mod/example.com/greeting@v1.0.0/hello.txt)",
  },
];

const expectDone = (result, output) => expect(result).toMatchObject({ status: "done", exit_code: 0, output });

const SETUPS = [
  ...LAB_SETUPS.map((setup) => ({ ...setup, network: "listed hosts", allow: LISTED })),
  { ...LAB_SETUPS[0], network: "an open network", allow: ["*"] },
];

describeInLab.each(SETUPS)("with $sandbox and $network, as $who,", ({ sandbox, isRoot, allow }) => {
  const session = shared(async () => {
    const { homeFiles, npm } = await world();
    const policy = `network.allow = ${JSON.stringify(allow)}`;
    const user = (await lab()).user({ sandbox, isRoot, policy, homeFiles, files: filesOf({ npm }) });
    const agent = await user.connect();
    const stage = allow === LISTED ? [sandbox === "landlock" ? "tcp" : "network"] : [];
    const { enforcement } = await agent.run("true");
    expect(enforcement.filter((name) => ["network", "tcp"].includes(name))).toEqual(stage);
    return { user, agent };
  });

  /** Each job has its own terminal, so that one that is held does not fail the next. */
  async function newTerminal() {
    const { agent } = await session();
    const { terminal } = await agent.call("terminal_open");
    onCleanup(() => agent.call("terminal_close", { terminal }));
    return (command) => agent.run(command, { ...WAIT, terminal });
  }

  for (const { job, needs, command, output = "hello" } of JOBS) {
    test.skipIf(needs && lacks(needs))(`${job} asks nothing`, async () => {
      const run = await newTerminal();
      expectDone(await run(await command(await world())), output);
    });
  }

  test("ssh asks once for the key, and then git over SSH asks nothing", async () => {
    const { user, agent } = await session();
    const run = await newTerminal();
    const held = await run("ssh git@git.example.test echo hello");
    expect(held).toMatchObject({ status: "needs_approval" });
    await user.approve(held, "--for", "project");
    expectDone(await agent.confirm(held, WAIT), "hello");
    const runElsewhere = await newTerminal();
    expectDone(await runElsewhere(cloneAndPush((await world()).repository.sshUrl, "ssh")), "ssh");
  });
});
