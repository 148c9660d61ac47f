import { spawnSync } from "node:child_process";
import { build, install, PAGE_SOURCE, step, tool } from "./setup.js";
import { isInstalled, PROGRAMS } from "./system-programs.js";

const missingPrograms = () => Object.keys(PROGRAMS).filter((program) => !isInstalled(program));
const packagesOf = (programs) => programs.map((program) => PROGRAMS[program]);

function installPrograms() {
  const missing = missingPrograms();
  if (missing.length === 0 || process.getuid() !== 0 || !isInstalled("apt-get")) return;
  const options = { stdio: ["ignore", 2, 2], env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" } };
  spawnSync("apt-get", ["update", "-qq"], options);
  spawnSync("apt-get", ["install", "-y", "-qq", "--no-install-recommends", ...packagesOf(missing)], options);
}

function reportSkipped(missing) {
  console.error(`Skipped: the suites that drive ${missing.join(", ")}. To run them:`);
  console.error(`  sudo apt-get install ${packagesOf(missing).join(" ")}`);
}

install();
installPrograms();
const missing = missingPrograms();
if (missing.length > 0 && process.env.CI === "true") {
  reportSkipped(missing);
  console.error("With CI=true a skipped suite is a failure.");
  process.exit(1);
}
step(tool("biome"), ["check", "--error-on-warnings"]);
step(tool("tsc"), ["--noEmit"]);
step(tool("tsc"), ["--project", PAGE_SOURCE]);
build();
step(tool("vitest"), ["run", ...process.argv.slice(2)], { stdout: 1 });
if (missing.length > 0) reportSkipped(missing);
