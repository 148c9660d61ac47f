import { build, install, lintAndCheckTypes, runTests } from "./setup.js";
import { installCommands, installMissingPrograms, missingPrograms } from "./system-programs.js";

function reportSkipped(missing) {
  console.error(`Skipped: the suites that drive ${missing.join(", ")}. To run them, as root:`);
  for (const command of installCommands(missing)) console.error(`  ${command}`);
}

install();
installMissingPrograms();
const missing = missingPrograms();
if (missing.length > 0 && process.env.CI === "true") {
  reportSkipped(missing);
  console.error("With CI=true a skipped suite is a failure.");
  process.exit(1);
}
lintAndCheckTypes();
build();
runTests(process.argv.slice(2));
if (missing.length > 0) reportSkipped(missing);
