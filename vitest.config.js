import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/run-setup.ts",
    setupFiles: "test/support/file-setup.ts",
    // Tests wait on events, so a timeout only has to catch a hang, also on a slow shared machine.
    testTimeout: 120_000,
    hookTimeout: 60_000,
    // Loading the sources and both MCP SDKs again for each file would take longer than many files' tests.
    isolate: false,
    // Much of the time goes to waiting for processes, so even two cores serve two files.
    maxWorkers: "100%",
  },
});
