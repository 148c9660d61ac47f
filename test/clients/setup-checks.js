// What `ptygate setup CLIENT --write` must achieve alone, with no flag for permissions.
import assert from "node:assert/strict";

const VARIABLES = {
  VIRTUAL_ENV: "/opt/venv-of-mine",
  JAVA_HOME: "/opt/java-of-mine",
  MY_PROJECT_FLAVOUR: "flavour-of-mine",
};

export const approvalIdIn = (result) => result.match(/req-\w+/)?.[0];

export async function setupChecks(name, { check, user }) {
  const me = await user({ env: VARIABLES });
  const { client } = me;
  const terminalRun = (command) => client.mcp("ptygate", "terminal_run", { command });
  const shellsIn = (tools) => client.toolNames(tools).filter((tool) => client.shellTools.includes(tool));
  await me.ptygate("setup", name, "--write");

  let held;
  const { code, output, results, tools } = await me.run({
    echo: terminalRun("echo $((6 * 7))-gated | tee gated.txt"),
    variables: terminalRun(`printenv ${Object.keys(VARIABLES).join(" ")}`),
    remove: terminalRun("rm -r src"),
    async confirm({ remove }) {
      held = { requests: await me.json("approvals"), draft: me.file("src/draft.js") };
      if (held.requests.length === 0) return "Nothing is held.";
      await me.ptygate("approve", held.requests[0].id);
      return client.mcp("ptygate", "confirm_dangerous_command", { approval_id: approvalIdIn(remove) });
    },
  });
  const records = await me.records();

  await check("a headless run executes a command through ptygate, with no prompt", () => {
    assert.equal(code, 0, output);
    assert.match(results.echo, /42-gated/);
    assert.equal(me.file("gated.txt"), "42-gated\n");
    assert.ok(records.some((record) => record.type === "decision" && JSON.stringify(record).includes("gated.txt")));
  });
  await check("ptygate's tools are loaded up front", () => {
    const names = client.toolNames(tools);
    assert.ok(
      names.some((tool) => tool.endsWith("terminal_run")),
      `The model was offered ${names}`,
    );
  });
  await check("the user's variables reach the terminal", () => {
    for (const value of Object.values(VARIABLES)) assert.match(results.variables, new RegExp(value));
  });
  await check("a dangerous command costs one question, and runs once approved", () => {
    assert.match(results.remove, /needs_approval/);
    assert.deepEqual(
      held.requests.map(({ command }) => command),
      ["rm -r src"],
    );
    assert.ok(held.draft, "src was deleted before the answer");
    assert.equal(me.file("src/draft.js"), undefined, results.confirm);
    assert.equal(records.filter(({ decision }) => decision === "ask").length, 1);
  });

  // With its prompts on, a headless client would refuse its shell even if that were still there.
  const tryShell = () => me.run([client.shell("echo ran > own-shell.txt")], { flags: client.noPrompts });
  await check("the client has no shell of its own, even with its prompts off", async () => {
    const tried = await tryShell();
    assert.ok(0 in tried.results, tried.output);
    assert.deepEqual([...shellsIn(tools), ...shellsIn(tried.tools)], []);
    assert.equal(me.file("own-shell.txt"), undefined);
  });
  await check("after --remove the client has its shell again, and no ptygate", async () => {
    await me.ptygate("setup", name, "--remove");
    const after = await tryShell();
    assert.notDeepEqual(shellsIn(after.tools), [], after.output);
    assert.equal(me.file("own-shell.txt"), "ran\n", after.results[0]);
    assert.doesNotMatch(client.toolNames(after.tools).join(), /ptygate/);
  });
}
