// Compiles the supervisor beside its sources. It ships in the package, for a machine that the package was not built on.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";

const compiler = process.env.CC || "cc";
const options = { cwd: import.meta.dirname, stdio: ["pipe", 2, 2] };
// Static, so that no library that an agent can write or name is ever loaded into it.
const flags = ["-std=c11", "-O2", "-static", "-s", "-Wall", "-Wextra", "-Wshadow", "-Werror"];
const output = ["-o", `supervisor-${process.arch}`];

const isSupported = process.platform === "linux" && ["x64", "arm64"].includes(process.arch);
const trial = { ...options, input: "#include <linux/seccomp.h>\nint main(void) { return 0; }", stdio: "pipe" };
const canCompile = () => spawnSync(compiler, [...flags, "-x", "c", "-", "-o", "/dev/null"], trial).status === 0;

if (isSupported && canCompile()) {
  const sources = readdirSync(import.meta.dirname).filter((name) => name.endsWith(".c"));
  process.exitCode = spawnSync(compiler, [...flags, ...output, ...sources], options).status ?? 1;
} else {
  console.error("The exec gate and the sandbox cannot be built here. `ptygate doctor` says how to get them.");
}
