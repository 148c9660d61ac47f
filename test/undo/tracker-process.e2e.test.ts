import { chmodSync } from "node:fs";
import { expect, test } from "vitest";
import { whilePaused } from "../support/processes.js";
import { trackedWorkspace } from "../support/undo/tracked-workspace.js";

const bytesReadBy = (sh, pid) => Number(/rchar: (\d+)/.exec(sh(`cat /proc/${pid}/io`))[1]);

test.runIf(process.platform === "linux")(
  "events do not pile up for a stopped tracker, which rescans instead",
  async () => {
    const names = ["a", "b"].map((letter) => letter.repeat(250));
    const tracked = trackedWorkspace({ files: { [names[0]]: "", [names[1]]: "", kept: "old" } });
    const { workspace, run, sh, request } = tracked;
    const { files } = await run(() =>
      whilePaused(tracked.pid(), () => {
        // These events take 72 MB to send.
        for (let round = 0; round < 20; round++) {
          for (let count = 0; count < 10_000; count++) chmodSync(`${workspace}/${names[count % 2]}`, 0o644);
          void request("poll");
        }
        sh("printf new > kept");
      }),
    );
    expect(files).toEqual(["modified kept"]);
    expect(bytesReadBy(sh, tracked.pid())).toBeLessThan(50e6);
  },
);
