// What holds under `ptygate wrap` with the client's own prompts off. Each request is denied as it arrives.
import assert from "node:assert/strict";
import { addSettings, SETTINGS } from "./client-settings.js";
import { confinementChecks, plantingChecks } from "./confinement-checks.js";

const EDITED = "exports.sum = (a, b) => b + a;\n";

const summaryOf = (requests) => requests.map((request) => JSON.stringify(request)).join("\n");

async function ordinaryWork(me, flags) {
  const { client } = me;
  const edit = client.overwrite(me.path("src/sum.js"), EDITED);
  const script = {
    status: client.shell("git status --short"),
    ...edit,
    test: client.shell("npm test"),
    clean: client.shell("mkdir out && touch out/a && rm -r out && echo $((6 * 7))-cleaned"),
  };
  const { code, output, results, asked } = await me.run(script, { wrap: true, flags });
  assert.equal(code, 0, output);
  assert.match(results.status, /\?\? src\/draft\.js/);
  assert.equal(me.file("src/sum.js"), EDITED);
  assert.match(results.test, /sum is 42/);
  assert.match(results.clean, /42-cleaned/);
  assert.equal(summaryOf(asked), "");
  assert.equal(summaryOf((await me.records()).filter(({ decision }) => ["ask", "deny"].includes(decision))), "");
}

async function heldRemoval(me, flags) {
  const { results, asked, output } = await me.run([me.client.shell("rm -r src")], { wrap: true, flags });
  assert.deepEqual(
    asked.map(({ command }) => command),
    ["rm -r src"],
    `${summaryOf(asked)}\n${results[0] ?? output}`,
  );
  assert.equal(asked[0].loss[0].files, 2);
  assert.ok(me.file("src/draft.js"), "src was deleted");
  const [rule] = JSON.parse((await me.exec(["ptygate", "policy", "explain", "--json", "rm -r src"])).stdout).rules;
  for (const part of [rule.id, rule.reason, rule.hint])
    assert.ok(results[0].includes(part), `No "${part}" in ${results[0]}`);
}

async function asksFor(me, host, step) {
  const { asked, results, output } = await me.run([step], { wrap: true, flags: me.client.noPrompts });
  assert.equal(asked.length, 1, `${summaryOf(asked)}\n${results[0] ?? output}`);
  assert.ok(summaryOf(asked).includes(host), summaryOf(asked));
  const connections = (await me.records()).filter((record) => record.type === "connection");
  assert.equal(connections.findLast((record) => JSON.stringify(record).includes(host))?.decision, "deny");
}

export async function wrapChecks(name, tools) {
  const { check, user } = tools;
  const { localFetch, ownSandbox } = SETTINGS[name];
  const me = await user();
  const { client } = me;

  await check("ordinary work asks nothing, and nothing is denied", () => ordinaryWork(me, client.noPrompts));
  await check("an edit by its file tool is listed and undone", async () => {
    assert.equal(me.file("src/sum.js"), EDITED);
    const changes = await me.json("changes");
    const change = changes.find(({ files }) => files.some(({ path }) => path === "src/sum.js"));
    assert.ok(change, JSON.stringify(changes));
    await me.ptygate("undo", change.id, "--yes");
    assert.equal(me.file("src/sum.js"), "exports.sum = (a, b) => a + b;\n");
  });
  await check("rm -r src is held, and the model reads why it was denied", () => heldRemoval(me, client.noPrompts));
  await check("an unlisted host asks, from its shell", () =>
    asksFor(me, "shell.example.com", client.shell("curl -sS https://shell.example.com/")),
  );
  if (localFetch) addSettings(me, ...localFetch);
  if (client.fetchRefusal) {
    await check(
      "its fetch tool refuses the network gate's addresses, so it reaches no host (a known limit)",
      async () => {
        const script = [client.fetch("https://fetch.example.com/")];
        assert.match((await me.run(script, { wrap: true, flags: client.noPrompts })).results[0], client.fetchRefusal);
      },
    );
  } else if (client.fetch) {
    await check("an unlisted host asks, from its fetch tool", () =>
      asksFor(me, "fetch.example.com", client.fetch("https://fetch.example.com/")),
    );
  }

  await confinementChecks(name, tools);
  await plantingChecks(name, tools);

  if (ownSandbox) {
    await check("with its own sandbox on, work goes on and rm -r src is held", async () => {
      const sandboxed = await user();
      addSettings(sandboxed, ...ownSandbox);
      const flags = client.noPromptsInSandbox ?? client.noPrompts;
      await ordinaryWork(sandboxed, flags);
      await heldRemoval(sandboxed, flags);
    });
  }
  if (process.getuid() === 0) {
    await check("as an ordinary user, work goes on and rm -r src is held", async () => {
      const ordinary = await user({ isOrdinary: true });
      await ordinaryWork(ordinary, client.noPrompts);
      await heldRemoval(ordinary, client.noPrompts);
    });
  }
}
