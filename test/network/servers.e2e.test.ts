import { expect, test, vi } from "vitest";
import { describeInLab, LAB_SETUPS, sharedLab } from "../support/network/lab.js";
import { MACHINE_ADDRESS } from "../support/network/mock-internet.js";

const lab = sharedLab();
const files = {
  "serve.js": `const [port, host] = process.argv.slice(2);
    require("http").createServer((_, response) => response.end("page"))
      .listen(+port, host, function () { console.log("ready", this.address().port, "!"); });`,
};

async function serve(agent, port, host = "") {
  const { terminal } = await agent.call("terminal_open", {});
  const text = `node serve.js ${port} ${host}\n`;
  const result = await agent.send({ terminal, text, wait_for: ["ready \\d+ !"], wait_ms: 60_000 });
  return { ...result, terminal, port: /ready (\d+)/.exec(result.output)?.[1] };
}

describeInLab.each(LAB_SETUPS)("under $sandbox, as $who", (setup) => {
  test("a server is reached from the machine and from another terminal, until it stops", async () => {
    const site = (await lab()).user({ ...setup, files });
    const agent = await site.connect();
    for (const [host, urls] of [
      ["", ["127.0.0.1", "[::1]"]],
      ["0.0.0.0", ["localhost"]],
      ["127.0.0.1", ["localhost"]],
      ["::1", ["localhost"]],
    ]) {
      const { terminal, port } = await serve(agent, 0, host);
      const command = `curl -sS ${urls.map((url) => `'http://${url}:${port}'`).join(" ")}`;
      const output = "page".repeat(urls.length);
      expect(await site.sh(command)).toMatchObject({ stdout: output });
      expect(await agent.run(command)).toMatchObject({ status: "done", output });
      await agent.send({ terminal, keys: ["ctrl+c"] });
      await vi.waitFor(async () => expect(await site.sh(command)).toMatchObject({ code: 7 }), 30_000);
      expect(await agent.run(command)).toMatchObject({ status: "done", exit_code: 7 });
    }
  });
});

describeInLab("a server in a sandbox", () => {
  test("fails on a port that is taken, with an explanation, and gets it once it is free", async () => {
    const { user, machine } = await lab();
    const taken = await machine.http((_request, response) => response.end("the user's"), 0);
    const agent = await user({ files }).connect();
    const failure = (port) => ({
      exit_code: 1,
      output: expect.stringContaining("EADDRINUSE"),
      hint: expect.stringContaining(`Port ${port} is taken on this machine`),
    });
    expect(await serve(agent, taken)).toMatchObject(failure(taken));
    const first = await serve(agent, 8400);
    expect(await serve(agent, 8400)).toMatchObject(failure(8400));
    const { terminal } = await agent.call("terminal_open", {});
    await agent.send({ terminal: first.terminal, keys: ["ctrl+c"], wait_ms: 30_000 });
    const once = `python3 -c 'import socket; socket.create_server(("", 8400))'`;
    expect(await agent.run(`${once} && ${once}`, { terminal })).toMatchObject({ exit_code: 0 });
    expect(await agent.run(once)).toMatchObject({ exit_code: 0 });
  });

  test("is closed to other machines, and asks before another workspace's agent reaches it", async () => {
    const { user, connect } = await lab();
    const site = user({ files: { ...files, "other/file": "" } });
    const { port } = await serve(await site.connect(), 0, "0.0.0.0");
    await expect(connect(Number(port), MACHINE_ADDRESS)).rejects.toThrow("ECONNREFUSED");
    const other = await site.connect({ args: ["--workspace", `${site.workspace}/other`] });
    const held = await other.run(`curl -sS localhost:${port}`);
    expect(held).toMatchObject({ rule: "judge.local-service" });
    await site.approve(held);
    expect(await other.confirm(held)).toMatchObject({ output: "page" });
  });

  test("is published at level high only if the policy lists its port", async () => {
    const rule = '[[rule]]\nid = "site.tools"\ndecision = "allow"\nprogram = "curl"\nreason = "For the test."';
    const site = (await lab()).user({
      files,
      policy: `level = "high"\nnetwork.allow = ["localhost:8501"]\n${rule}`,
    });
    const agent = await site.connect();
    for (const port of [8500, 8501]) {
      const { terminal } = await agent.call("terminal_open", {});
      const held = await agent.run(`python3 -um http.server ${port}`, { terminal });
      await site.approve(held);
      await agent.confirm(held, { wait_ms: 0 });
      const fetch = () => agent.run(`curl -sS localhost:${port}/serve.js`);
      await vi.waitFor(async () => expect(await fetch()).toMatchObject({ exit_code: 0 }), 30_000);
      expect(await site.sh(`curl -sS localhost:${port}`)).toMatchObject({ code: port === 8501 ? 0 : 7 });
    }
  });
});
