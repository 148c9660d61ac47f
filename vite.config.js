import { defineConfig } from "vite";

// The web console's page, as one script and one style sheet: it may fetch nothing once it has loaded.
export default defineConfig({
  root: "src/console/ui",
  logLevel: "warn",
  build: {
    outDir: "../../../dist/console/assets",
    emptyOutDir: true,
    cssCodeSplit: false,
    modulePreload: false,
    chunkSizeWarningLimit: 1000,
    license: { fileName: "LICENSES.md" },
    rolldownOptions: {
      input: "src/console/ui/main.tsx",
      output: { entryFileNames: "console.js", assetFileNames: "console[extname]", codeSplitting: false },
    },
  },
});
