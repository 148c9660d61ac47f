// Compiles the supervisor beside its sources. It ships in the package, for a machine that the package was not built on.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { createRequire } from "node:module";

const ADDON = "credentials.addon.c";
const compiler = process.env.CC || "cc";
const options = { cwd: import.meta.dirname, stdio: ["pipe", 2, 2] };
const common = ["-std=c11", "-O2", "-s", "-Wall", "-Wextra", "-Wshadow", "-Werror"];
// Static, so that no library that an agent can write or name is ever loaded into it.
const flags = [...common, "-static"];
const output = ["-o", `supervisor-${process.arch}`];

const isSupported = process.platform === "linux" && ["x64", "arm64"].includes(process.arch);
const trial = { ...options, input: "#include <linux/seccomp.h>\nint main(void) { return 0; }", stdio: "pipe" };
const canCompile = () => spawnSync(compiler, [...flags, "-x", "c", "-", "-o", "/dev/null"], trial).status === 0;

if (isSupported && canCompile()) {
  const sources = readdirSync(import.meta.dirname).filter((name) => name.endsWith(".c") && name !== ADDON);
  const headers = createRequire(import.meta.url)("node-api-headers").include_dir;
  const addon = [...common, "-shared", "-fPIC", "-I", headers, "-o", `credentials-${process.arch}.node`, ADDON];
  const isBuilt = (args) => spawnSync(compiler, args, options).status === 0;
  process.exitCode = isBuilt([...flags, ...output, ...sources]) && isBuilt(addon) ? 0 : 1;
} else {
  console.error("The exec gate and the sandbox cannot be built here. `ptygate doctor` says how to get them.");
}
