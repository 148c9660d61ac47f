import { defineConfig } from "vite";

// The programs, with their libraries, in a few files: to find and load 500 modules would double the daemon's start.
export default defineConfig({
  logLevel: "warn",
  // These load a native module from their own folder.
  ssr: { noExternal: true, external: ["fs-native-extensions", "serialport"] },
  build: {
    ssr: true,
    target: "node20",
    license: { fileName: "LICENSES.md" },
    rolldownOptions: {
      input: Object.fromEntries(
        ["cli/main", "cli/audit-worker", "daemon/main", "console/verify-worker"].map((name) => [
          name,
          `src/${name}.ts`,
        ]),
      ),
      // Every file lies one folder down, as in src/, which is how each finds the package's root.
      output: { entryFileNames: "[name].js", chunkFileNames: "shared/[name]-[hash].js", comments: false },
    },
  },
});
