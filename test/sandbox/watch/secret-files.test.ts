import fs, { renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { SecretFiles } from "../../../src/sandbox/watch/secret-files.js";
import { WatchHub } from "../../../src/sandbox/watch/watch-hub.js";
import { onCleanup } from "../../support/cleanup.js";
import { spyOnFs } from "../../support/fs-spy.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

describe.each([
  ["with inotify", true],
  ["where nothing can be watched", false],
])("%s,", (_name, canWatch) => {
  function watched(files) {
    if (!canWatch) {
      const spy = vi.spyOn(WatchHub.prototype, "watch").mockReturnValue(undefined);
      onCleanup(() => spy.mockRestore());
    }
    const root = scratchFolder();
    writeFiles(root, files);
    const index = SecretFiles.inWorkspace(root);
    return { root, index, values: () => index.secrets.map(({ value }) => value).sort() };
  }

  test("each change is known at once, and an old secret is remembered", () => {
    const { root, values } = watched({ ".env": "KEY=value-1", "node_modules/a/.env": "KEY=not-ours-1" });
    expect(values()).toEqual(["value-1"]);
    writeFiles(root, { ".env": "KEY=value-2", "a/b/.env": "KEY=value-3" });
    expect(values()).toEqual(["value-1", "value-2", "value-3"]);
    rmSync(join(root, ".env"));
    renameSync(join(root, "a"), join(root, "moved"));
    writeFileSync(join(root, "moved/b/.env"), "\uFEFFKEY=value-4\r\n", "utf16le");
    expect(values()).toEqual(["value-1", "value-2", "value-3", "value-4"]);
  });

  test("a symlink's target is followed, also when it is replaced", () => {
    const { root, values } = watched({ "shared/settings": "KEY=value-1", "shared/next": "KEY=value-2" });
    symlinkSync("shared/settings", join(root, ".env"));
    expect(values()).toEqual(["value-1"]);
    renameSync(join(root, "shared/next"), join(root, "shared/settings"));
    expect(values()).toEqual(["value-1", "value-2"]);
  });

  test("a change that adds no secret keeps the same list", () => {
    const { root, index } = watched({ ".env": "KEY=value-1" });
    const before = index.secrets;
    writeFiles(root, { ".env": "PORT=1\nKEY=value-1" });
    expect(index.secrets).toBe(before);
  });
});

test.runIf(process.platform === "linux")("a file that becomes a symlink as it is opened counts as its target", () => {
  const root = scratchFolder();
  writeFiles(root, { "work/.env": "", hidden: "KEY=value-1" });
  const [file, hidden] = [join(root, "work/.env"), join(root, "hidden")];
  const { openSync } = fs;
  spyOnFs(fs, "openSync").mockImplementation((path, ...rest) => {
    if (path === file) {
      rmSync(file);
      symlinkSync(hidden, file);
    }
    return openSync(path, ...rest);
  });
  expect(SecretFiles.inWorkspace(join(root, "work")).secrets).toEqual([{ value: "value-1", file: hidden }]);
});
