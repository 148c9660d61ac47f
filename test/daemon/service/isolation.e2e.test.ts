import { once } from "node:events";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { digestOf } from "../../../src/common/digests.js";
import { describeOnService, ROLES, serviceHost, sharedServiceHost } from "../../support/daemon/service-host.js";
import { listening } from "../../support/daemon/upstream.js";

const RUNTIME = "/run/ptygate/users/61000";
const TMUX = `tmux -S ${RUNTIME}/tmux.sock`;

const sharedHost = sharedServiceHost();

const works = async (agent) => expect((await agent.run("echo fine")).output).toBe("fine");

/** Rewrites, as alice, what the service has stored with a pane of hers. */
async function forge(host, pane, option, change) {
  const { stdout } = await host.alice.sh(`${TMUX} show-options -pqv -t ${pane} ${option}`);
  const value = change(JSON.parse(Buffer.from(stdout, "base64url").toString()));
  const line = `set-option -p -t ${pane} ${option} ${Buffer.from(JSON.stringify(value)).toString("base64url")}`;
  writeFileSync(host.path("/home/alice/project/forge"), line);
  expect(await host.alice.sh(`${TMUX} source-file $PWD/forge`)).toMatchObject({ code: 0 });
}

describeOnService.concurrent("on a service, one user harms no other", () => {
  test("with a pipe or a huge file where the service reads or writes", async () => {
    const host = await serviceHost();
    const record = `~/.local/state/ptygate/trust/${digestOf("/home/alice/project").slice(0, 32)}.seen.json`;
    const run = (...args) => host.alice.cli("run", ...args, "--", "true");
    await host.alice.sh("mkfifo ~/.npmrc; ln -s /dev/zero ~/.yarnrc.yml");
    expect(await run()).toMatchObject({ code: 0 });
    await host.alice.sh("yes '# filler' | head -c 300000 > big.toml");
    expect((await run("--policy", "big.toml")).stderr).toContain("Shorten it");
    await host.alice.sh(`mkdir -p .ptygate $(dirname ${record}); mkfifo ${record}.ptygate-${host.running.service.pid}.tmp
      echo 'paths.hide = ["x"]' > .ptygate/policy.toml`);
    expect((await run()).stderr).toContain("cannot be recorded");
    await host.alice.sh(`mkfifo ${record}`);
    expect((await run()).stderr).toContain("damaged");
  });

  test("with a tmux that names the service as its pane's process", async () => {
    const host = await serviceHost();
    const { pid } = host.running.service;
    const liar = `#!/bin/sh\n/usr/bin/tmux "$@" | sed -uE 's/^(%[0-9]+) [0-9]+ /\\1 ${pid} /w /home/alice/lies'\n`;
    await host.alice.sh("mkdir ~/bin");
    writeFileSync(host.path("/home/alice/bin/tmux"), liar, { mode: 0o755 });
    const PATH = `/home/alice/bin:${host.program("alice", []).env.PATH}`;
    const [hers, his] = [await host.alice.agent({ env: { PATH } }), await host.bob.agent()];
    await works(his);
    const { terminal } = await hers.call("terminal_open", { backend: "tmux" });
    expect(readFileSync(host.path("/home/alice/lies"), "utf8")).toContain(` ${pid} `);
    expect(await hers.call("terminal_close", { terminal })).toMatchObject({ closed: [terminal] });
    await works(his);
    expect(host.running.service.log()).not.toContain("stopping");
  });

  test("with a tmux that never answers", async () => {
    const host = await serviceHost();
    await works(await host.alice.agent());
    await host.running.service.stop();
    await host.alice.sh(`cd ${RUNTIME}; touch tmux.sock
      printf '#!/bin/sh\\ntrap "" TERM; while test -e tmux.sock; do sleep 0.2; done\\n' > tmux; chmod +x tmux`);
    await host.startService();
    await works(await host.bob.agent());
    rmSync(host.path(`${RUNTIME}/tmux.sock`));
  });

  test("with a forged offer or size in tmux, and learns no name of theirs", async () => {
    const host = await serviceHost();
    const [hers, his] = [await host.alice.agent(), await host.bob.agent()];
    const open = (agent, name) => agent.call("terminal_open", { backend: "tmux", name });
    const [offered, huge, bobs] = [await open(hers, "offered"), await open(hers, "huge"), await open(his, "bobs")];
    expect([offered.session, bobs.session]).toEqual(["project", "project"]);
    await hers.call("terminal_control", { terminal: "offered", action: "detach" });
    await host.running.service.stop();
    const holder = { isDetached: true, offeredTo: "bob:/home/bob/project" };
    await forge(host, offered.pane, "@ptygate-holder", (holding) => ({ ...holding, holder }));
    await host.alice.sh(`${TMUX} resize-window -t ${huge.pane} -x 3000 -y 600`);
    await host.startService();
    await vi.waitFor(
      async () => expect(await host.alice.json("ls")).toMatchObject([{ cols: 1000, rows: 500 }]),
      30_000,
    );
    expect((await his.call("terminal_list")).terminals.map(({ name }) => name)).toEqual(["bobs"]);
  });

  test("by keeping connections open, sending an endless line or reading no replies", async () => {
    const host = await serviceHost();
    const { terminal } = await (await host.alice.agent()).run("true");
    cpSync(join(import.meta.dirname, "misbehaving-client.js"), host.path("/home/alice/project/client.mjs"));
    const misbehave = async (...args) => (await host.alice.sh(`node client.mjs ${args.join(" ")}`)).stdout;
    expect(await misbehave("endless", terminal)).toBe("cut off\n");
    expect(await misbehave("not-reading")).toBe("stalled\n");
    const [refusal] = await once(host.alice.spawn("node", "client.mjs", "idle").stdout, "data");
    expect(String(refusal)).toContain("You have 256 connections");
    await works(await host.bob.agent());
  });

  test("by making the service's own work for them fail", async () => {
    const host = await serviceHost();
    const [hers, his] = [await host.alice.agent(), await host.bob.agent()];
    await works(his);
    const { pane } = await hers.call("terminal_open", { backend: "tmux" });
    await host.alice.sh(
      `cd ${RUNTIME}/link-*; mkdir -p shut/in; chmod 0 shut; ${TMUX} send-keys -t ${pane} exit Enter`,
    );
    await vi.waitFor(() => expect(host.running.service.log()).toContain("work for a user failed"), 30_000);
    await works(his);
    await works(hers);
  });
});

describeOnService("on a service, the credential of a server on HTTP", () => {
  const KEY = "k3y-0f-the-system-4711";
  const serverAt = (url) => `${ROLES}[upstream.remote]\nurl = "${url}"\nheaders.Authorization = "Bearer ${KEY}"\n`;

  test("goes to no host of a caller's choice", async () => {
    const contacted = [];
    const server = (name) =>
      listening((request, response) => {
        contacted.push(name);
        response.writeHead(500).end(request.headers.authorization);
      });
    const [real, hers] = [await server("real"), await server("hers")];
    const host = await sharedHost(serverAt(`\${REMOTE:-${real.url}}`));
    const diverted = await host.alice.agent({ env: { REMOTE: hers.url } });
    const answerTo = async ({ client }) => (await client.callTool({ name: "remote__tool" })).content[0].text;
    expect(await answerTo(diverted)).toContain("may choose the host");
    expect(await answerTo(await host.bob.agent())).not.toContain(KEY);
    expect(new Set(contacted)).toEqual(new Set(["real"]));
  });

  test("cannot be guessed piece by piece from what a terminal masks", async () => {
    const host = await sharedHost(serverAt((await listening((_request, response) => response.end())).url));
    const guess = KEY.slice(0, 12);
    const agent = await host.alice.agent();
    const { terminal } = await agent.run(`printf ${guess.slice(0, 3)}'${guess.slice(3)}'; read -r _`);
    const { output } = await agent.call("terminal_read", { terminal, view: "history", wait_for: [guess] });
    expect(output).toContain(guess);
  });
});

describeOnService("a service", () => {
  test("that stops unasked exits with a code on which systemd starts another", async () => {
    const host = await serviceHost();
    rmSync(host.path("/run/ptygate/agent.sock"));
    await vi.waitFor(() => expect(host.running.service.log()).toContain("stopping"), 30_000);
    const [[code]] = await host.running.service.stop(0);
    expect(code).toBe(1);
  });
});
