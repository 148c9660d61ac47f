// Builds each target here with libFuzzer, AddressSanitizer and UBSan, and runs it.
import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";

const HERE = import.meta.dirname;
/** The inputs that reached new code stay for the next run, beside any that failed. */
const WORK = join(HERE, "../node_modules/.cache/fuzz");
const FLAGS = ["-std=c11", "-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"];
const BOUNDS = ["-max_len=4096", "-timeout=10", "-rss_limit_mb=1024", "-malloc_limit_mb=128"];

export const NATIVE_TARGETS = readdirSync(HERE).flatMap((name) => (name.endsWith(".c") ? [basename(name, ".c")] : []));

/** Returns true if the fuzzer found no failure. */
export function fuzzNative(target, seconds) {
  const [program, corpus] = [join(WORK, target), join(WORK, `${target}-corpus`)];
  mkdirSync(corpus, { recursive: true });
  const source = [`-I${join(HERE, "../src/sandbox/native")}`, join(HERE, `${target}.c`)];
  if (spawnSync("clang", [...FLAGS, ...source, "-o", program], { stdio: "inherit" }).status !== 0) {
    console.log(`${target}: not built. It needs Linux and clang: sudo apt-get install clang libclang-rt-dev`);
    return false;
  }
  const options = [`-max_total_time=${seconds}`, `-dict=${join(HERE, "words.dict")}`, `-artifact_prefix=${program}-`];
  const { status, stderr } = spawnSync(
    program,
    [...BOUNDS, ...options, "-verbosity=0", "-print_final_stats=1", corpus],
    {
      encoding: "utf8",
    },
  );
  const inputs = /number_of_executed_units: (\d+)/.exec(stderr)?.[1];
  console.log(status === 0 ? `${target}: ${inputs} inputs` : `${stderr}\n${target}: FAILED`);
  return status === 0;
}
