import { mkdirSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { trackerSettingsOf } from "../../../src/gateway/undo/tracker-settings.js";
import { loadSources } from "../../../src/policy/load/load-policy.js";
import { NO_FILES } from "../../../src/policy/load/sources.js";
import { scratchFolder } from "../../support/scratch.js";

test("with home as the workspace and behind a symlink, ptygate's state and the caches are left out", () => {
  const [workspace, home] = [scratchFolder(), `${scratchFolder()}/home`];
  symlinkSync(workspace, home);
  mkdirSync(`${workspace}/state`);
  const { policy } = loadSources({ env: {}, workspace }, NO_FILES);
  expect(trackerSettingsOf([{ workspace, home, policy }], [`${home}/state`])).toMatchObject({
    own: [`${workspace}/state`],
    caches: expect.arrayContaining(["~/.npm"]),
  });
});
