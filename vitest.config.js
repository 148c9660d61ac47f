import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Tests wait on events, so a timeout only has to catch a hang, also on a slow shared machine.
    testTimeout: 120_000,
    hookTimeout: 60_000,
    // Most of the time goes to waiting for processes, so even two cores serve two files.
    maxWorkers: "100%",
  },
});
