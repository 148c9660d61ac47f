import { setPriority } from "node:os";
import { parseArgs } from "node:util";
import { fuzzNative, NATIVE_TARGETS } from "../fuzz/native.js";
import { build, install, step, tool } from "./setup.js";

const LOWEST_PRIORITY = 19;

const options = { seconds: { type: "string", default: "60" } };
const { values, positionals: names } = parseArgs({ options, allowPositionals: true });
if (!/^[1-9]\d{0,4}$/.test(values.seconds)) {
  console.error("--seconds takes a whole number from 1 to 99999.");
  process.exit(2);
}

install();
build();
setPriority(LOWEST_PRIORITY);

for (const target of NATIVE_TARGETS.filter((name) => names.length === 0 || names.includes(name))) {
  if (!fuzzNative(target, values.seconds)) process.exitCode = 1;
}
const files = names.filter((name) => !NATIVE_TARGETS.includes(name)).map((name) => `test/fuzz/${name}`);
if (names.length === 0 || files.length > 0) {
  const env = { ...process.env, PTYGATE_FUZZ_SECONDS: values.seconds };
  step(tool("vitest"), ["run", "--maxWorkers=1", ...(files.length > 0 ? files : ["test/fuzz"])], { stdout: 1, env });
}
