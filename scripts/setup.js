// Everything here prints on stderr: under `npm start`, stdout is the MCP channel.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  chmodSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join, resolve } from "node:path";

export const ROOT = resolve(import.meta.dirname, "..");
const PAGE_SOURCE = "src/console/ui/";

/** Runs a step in the project's folder, and ends this process if it fails. */
export function step(command, args, { stdout = 2, env } = {}) {
  const { status, error } = spawnSync(command, args, { cwd: ROOT, stdio: ["ignore", stdout, 2], env });
  if (status === 0) return;
  console.error(`${[command, ...args].join(" ")} failed${error ? `: ${error.message}` : "."}`);
  process.exit(status ?? 1);
}

export const tool = (name) => join(ROOT, "node_modules/.bin", name);

export function lintAndCheckTypes() {
  step(tool("biome"), ["check", "--error-on-warnings"]);
  step(tool("tsc"), ["--noEmit"]);
  step(tool("tsc"), ["--project", PAGE_SOURCE]);
}

export const runTests = (args, env) => step(tool("vitest"), ["run", ...args], { stdout: 1, env });

function isAbandoned(lock) {
  try {
    return !process.kill(Number(readlinkSync(lock)), 0);
  } catch (error) {
    return error.code === "ESRCH";
  }
}

/** Two clients may start a fresh clone at once. No library is installed yet, so the lock is a symlink to its owner's pid. */
function withLock(work) {
  const lock = join(ROOT, ".setup-lock");
  for (;;) {
    try {
      symlinkSync(`${process.pid}`, lock);
      break;
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
    }
    if (isAbandoned(lock)) rmSync(lock, { force: true });
    else Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
  }
  // A step that fails ends the process.
  const release = () => rmSync(lock, { force: true });
  process.once("exit", release);
  work();
  process.off("exit", release);
  release();
}

/** Does `work` unless it was last done for these very files. */
function unlessCurrent(stamp, files, work) {
  const hash = createHash("sha256");
  for (const file of files) hash.update(`${file}\0`).update(readFileSync(join(ROOT, file)));
  const digest = hash.digest("hex");
  const stampFile = join(ROOT, stamp);
  const isCurrent = () => existsSync(stampFile) && readFileSync(stampFile, "utf8") === digest;
  if (isCurrent()) return;
  withLock(() => {
    if (isCurrent()) return;
    work(digest);
    writeFileSync(stampFile, digest);
  });
}

const sourceFiles = () =>
  readdirSync(join(ROOT, "src"), { recursive: true })
    .map((file) => join("src", file))
    .filter((file) => statSync(join(ROOT, file)).isFile())
    .sort();

const packagesIn = (lockFile) => JSON.parse(readFileSync(join(ROOT, lockFile), "utf8")).packages;

/** npm writes this list as an install ends, whoever ran it. It leaves out what is for other systems. */
function isInstalledAsLocked() {
  const list = "node_modules/.package-lock.json";
  if (!existsSync(join(ROOT, list))) return false;
  const installed = packagesIn(list);
  const isThere = ([path, { version, optional }]) =>
    path in installed ? installed[path].version === version : optional;
  return Object.entries(packagesIn("package-lock.json"))
    .filter(([path]) => path !== "")
    .every(isThere);
}

export function installLocked(folder, selection) {
  // An npm that runs this script hands its own flags down, and these are not meant for this install.
  const inherited = /^npm_config_(global|location|include|dry_run)$/;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !inherited.test(name)));
  // Every native module comes prebuilt, so no package's script has to run.
  const flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=warn"];
  step("npm", ["ci", "--prefix", folder, selection, ...flags], { env });
}

export function install() {
  if (isInstalledAsLocked()) return;
  withLock(() => {
    if (isInstalledAsLocked()) return;
    console.error("Installing dependencies...");
    installLocked(ROOT, "--include=dev");
  });
}

export function build() {
  const sources = sourceFiles();
  unlessCurrent(
    "dist/.built",
    [...sources, "tsconfig.json", "vite.config.js", "vite.node.config.js", "package-lock.json"],
    (digest) => {
      console.error("Building...");
      rmSync(join(ROOT, "dist"), { recursive: true, force: true });
      step(process.execPath, [tool("vite"), "build", "--config", "vite.node.config.js"]);
      step(process.execPath, [tool("vite"), "build"]);
      for (const file of sources.filter((name) => !name.endsWith(".ts") && !name.startsWith(PAGE_SOURCE))) {
        cpSync(join(ROOT, file), join(ROOT, file.replace(/^src/, "dist")));
      }
      chmodSync(join(ROOT, "dist/cli/main.js"), 0o755);
      writeFileSync(join(ROOT, "dist/build-id"), digest.slice(0, 12));
    },
  );
  buildNative(process.arch);
}

/** A separate step, since a compiler may have been installed after the last build. Returns whether the files exist. */
export function buildNative(arch) {
  const native = join(ROOT, "dist/sandbox/native");
  const addons = ["credentials", "inotify", "job/terminal", "network/descriptors"].map(
    (name) => `${name}-${arch}.node`,
  );
  const files = [`supervisor-${arch}`, ...addons];
  const isBuilt = () => files.every((name) => existsSync(join(native, name)));
  if (!isBuilt()) withLock(() => isBuilt() || step(process.execPath, [join(native, "build.js"), arch]));
  return isBuilt();
}
