import { afterAll, aroundEach, vi } from "vitest";
import { cleanUpFile, withCleanups } from "./cleanup.js";

aroundEach(withCleanups);

// A worker runs many files with the same modules, so each leaves them as it found them.
afterAll(async () => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
  await cleanUpFile();
});
