import { install, lintAndCheckTypes, runTests } from "./setup.js";

install();
lintAndCheckTypes();
runTests(["--exclude", "**/*.e2e.test.ts", ...process.argv.slice(2)]);
