import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { site } from "../../support/daemon/site.js";

test.concurrent.each([
  ["its client leaves", "", ({ client }) => client.close(), "its client left"],
  ["it is idle", "[terminal]\nidle_seconds = 1", () => {}, "idle"],
])("a terminal closes when %s", async (_when, policy, leave, cause) => {
  const { connect, records, workspace, cli } = site({ policy });
  const [agent, watcher] = await Promise.all([connect(), connect({ args: ["--name", "watcher"] })]);
  // A reader of the pipe sees its end when the shell, its only writer, is gone.
  execFileSync("mkfifo", [join(workspace, "alive")]);
  const ended = watcher.run("cat alive");
  const { terminal } = await agent.run("exec 9>alive");
  await leave(agent);
  expect(await ended).toMatchObject({ status: "done" });
  await cli(["stop"]);
  expect(records()).toContainEqual(expect.objectContaining({ terminal, state: "ended", cause }));
});
