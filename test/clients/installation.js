import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { step } from "../../scripts/setup.js";

/** These scripts only link the platform's binary into place. No other package's script is needed. */
const NEED_SCRIPTS = ["@anthropic-ai/claude-code", "opencode-ai"];

/** Installs the newest release of each package in a folder that goes when this process ends. */
export function installClients(packages) {
  const folder = mkdtempSync(join(tmpdir(), "ptygate-clients-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  writeFileSync(join(folder, "package.json"), "{}");
  console.error(`Installing ${packages.join(", ")}...`);
  const flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=warn"];
  step("npm", ["install", "--prefix", folder, ...flags, ...packages.map((name) => `${name}@latest`)]);
  step("chmod", ["755", folder]);
  const env = { PATH: process.env.PATH, HOME: folder };
  for (const name of packages.filter((name) => NEED_SCRIPTS.includes(name))) {
    const offline = ["--map-root-user", "--net", "npm", "run", "--silent", "postinstall"];
    step("unshare", [...offline, "--prefix", join(folder, "node_modules", name)], { env });
  }
  return folder;
}
