// Compiles the supervisor and the Node addons beside their sources, for this processor or the one that is named.
// It ships in the package, for a machine that the package was not built for.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { createRequire } from "node:module";

const ADDONS = ["credentials", "inotify", "job/terminal", "network/descriptors"];
const CROSS_COMPILERS = { x64: "x86_64-linux-gnu-gcc", arm64: "aarch64-linux-gnu-gcc" };

const arch = process.argv[2] ?? process.arch;
const isNative = arch === process.arch;
const compiler = isNative ? process.env.CC || "cc" : CROSS_COMPILERS[arch];
const options = { cwd: import.meta.dirname, stdio: ["pipe", 2, 2] };
const common = ["-std=c11", "-O2", "-s", "-Wall", "-Wextra", "-Wshadow", "-Werror"];
// Static, so that no library that an agent can write or name is ever loaded into it.
const flags = [...common, "-static"];

const isSupported = process.platform === "linux" && arch in CROSS_COMPILERS;
const probe = { ...options, input: "#include <linux/seccomp.h>\nint main(void) { return 0; }", stdio: "pipe" };
const canCompile = () => spawnSync(compiler, [...flags, "-x", "c", "-", "-o", "/dev/null"], probe).status === 0;

if (isSupported && canCompile()) {
  const sources = readdirSync(import.meta.dirname, { recursive: true }).filter((name) => /(?<!\.addon)\.c$/.test(name));
  const headers = createRequire(import.meta.url)("node-api-headers").include_dir;
  const supervisor = [...flags, "-o", `supervisor-${arch}`, ...sources];
  const shared = [...common, "-shared", "-fPIC", "-I", headers];
  const addons = ADDONS.map((name) => [...shared, "-o", `${name}-${arch}.node`, `${name}.addon.c`]);
  const isBuilt = (args) => spawnSync(compiler, args, options).status === 0;
  process.exitCode = [supervisor, ...addons].every(isBuilt) ? 0 : 1;
} else if (isNative) {
  console.error("The exec gate and the sandbox cannot be built here. `ptygate doctor` says how to get them.");
} else {
  console.error(`Nothing was built for ${arch}. That needs Linux, and ${compiler} with a static C library.`);
}
