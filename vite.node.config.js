import { defineConfig } from "vite";

// The SDK's default validator, a tenth of the daemon's code, checks only answers to `elicitInput`. This is its light one.
const SHIMS = "\0server-shims";
const lightValidator = {
  name: "light-validator",
  enforce: "pre",
  resolveId: (id) => (id === "@modelcontextprotocol/server/_shims" ? SHIMS : undefined),
  load: (id) =>
    id === SHIMS
      ? `export { CfWorkerJsonSchemaValidator as DefaultJsonSchemaValidator } from "@modelcontextprotocol/server/validators/cf-worker";
         export { default as process } from "node:process";`
      : undefined,
};

// The programs, with their libraries, in a few files: to find and load 500 modules would double the daemon's start.
export default defineConfig({
  logLevel: "warn",
  plugins: [lightValidator],
  // These load a native module from their own folder.
  ssr: { noExternal: true, external: ["fs-native-extensions", "serialport"] },
  build: {
    ssr: true,
    target: "node20",
    license: { fileName: "LICENSES.md" },
    rolldownOptions: {
      input: {
        "cli/main": "src/cli/main.ts",
        "daemon/main": "src/daemon/main.ts",
        "daemon/audit-worker": "src/daemon/service/audit-worker.ts",
        "undo/tracker": "src/undo/tracker/main.ts",
        "network/proxy": "src/network/proxy/main.ts",
        "network/bulk-worker": "src/network/proxy/bulk-worker.ts",
        "console/verify-worker": "src/console/history/verify-worker.ts",
      },
      // Every file lies one folder down, as in src/, which is how each finds the package's root.
      output: {
        entryFileNames: "[name].js",
        chunkFileNames: "shared/[name]-[hash].js",
        comments: false,
        // A client waits for the relay, so that is one file.
        codeSplitting: {
          groups: [{ name: "relay", test: /src\/(cli\/relay\/relay|cli\/client-flags|common\/exit-codes)\.ts$/ }],
        },
      },
    },
  },
});
