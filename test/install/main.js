// Installs the package in each way that the docs give, on each Node, and has a real client use it.
import { execFileSync } from "node:child_process";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { parseArgs } from "node:util";
import { ROOT, step } from "../../scripts/setup.js";
import { removeScratchOf } from "../support/daemon/scratch-records.js";
import { doMainJob, POLICY, SCRIPT } from "./main-job.js";
import { handOver, person } from "./person.js";
import { checkTarball } from "./tarball.js";

/** Each installs `spec`, and gives the argv that then starts ptygate. */
const INSTALLS = {
  local({ home, run }, spec, flags) {
    run(["npm", "install", ...flags, spec], join(home, "tools"));
    return [join(home, "tools/node_modules/.bin/ptygate")];
  },
  global({ run }, spec, flags) {
    run(["npm", "install", "--global", ...flags, spec]);
    return ["ptygate"];
  },
  npx({ run }, spec, flags) {
    const ptygate = ["npx", "--yes", ...flags, spec];
    run([...ptygate, "--version"]);
    return ptygate;
  },
};

const { values, positionals } = parseArgs({ options: { only: { type: "string" } }, allowPositionals: true });
const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "node"));
const given = positionals.length > 0 ? positionals : [process.execPath, ...onPath.filter(existsSync)];
const nodes = new Set(given.map((node) => realpathSync(node)));
const ways = ["tarball", "git"]
  .flatMap((source) => Object.keys(INSTALLS).map((install) => ({ source, install, name: `${source} ${install}` })))
  .filter(({ name }) => name.includes(values.only ?? ""));
if (ways.length === 0) throw new Error(`No way to install is named "${values.only}".`);

const scratch = realpathSync(mkdtempSync(join(tmpdir(), "ptygate-install-")));
process.once("exit", () => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));
chmodSync(scratch, 0o755);

const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const tarball = join(scratch, `${manifest.name}-${manifest.version}.tgz`);
step("npm", ["pack", "--pack-destination", scratch]);
console.log(`ok      the tarball has native files for ${checkTarball(tarball, scratch).join(" and ")}`);
step("git", ["clone", "--quiet", "--bare", "--depth=1", `file://${ROOT}`, join(scratch, "ptygate.git")]);
handOver(scratch);

const SOURCES = {
  tarball: { spec: `file:${tarball}`, flags: ["--ignore-scripts"], hasCompiler: false },
  git: { spec: `git+file://${scratch}/ptygate.git`, flags: [], hasCompiler: true },
};

async function tryWay(node, { source, install }) {
  const { spec, flags, hasCompiler } = SOURCES[source];
  const folder = mkdtempSync(join(scratch, "way-"));
  const cache = join(scratch, "cache");
  const user = person({ folder, cache, node, hasCompiler });
  for (const made of [user.gate, join(user.home, "tools")]) mkdirSync(made);
  writeFileSync(join(user.home, "tools/package.json"), "{}");
  writeFileSync(join(user.gate, "policy.toml"), POLICY);
  writeFileSync(join(user.project, "job.sh"), SCRIPT, { mode: 0o755 });
  handOver(folder);
  try {
    return await doMainJob(user, INSTALLS[install](user, spec, flags));
  } finally {
    removeScratchOf(user.gate);
    // Only downloads are shared: the next Node must not find npx's install.
    for (const used of [folder, join(cache, "_npx")]) rmSync(used, { recursive: true, force: true, maxRetries: 5 });
  }
}

for (const node of nodes) {
  const version = execFileSync(node, ["--version"], { encoding: "utf8" }).trim();
  for (const way of ways) {
    try {
      console.log(`ok      Node ${version}, ${way.name}: ${(await tryWay(node, way)).join(", ")}`);
    } catch (error) {
      console.log(`FAILED  Node ${version}, ${way.name}: ${error.message}`);
      process.exitCode = 1;
    }
  }
}
