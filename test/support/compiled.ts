import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { scratchFolder } from "./scratch.js";

const HEADERS = "errno fcntl pthread signal stdio stdlib string sys/ptrace sys/syscall sys/wait time unistd".split(" ");

/** Builds a C program, with the usual headers included, and returns its path. */
export function compiled(source, { file = join(scratchFolder(), "program"), flags = [] } = {}) {
  const input = ["#define _GNU_SOURCE", ...HEADERS.map((name) => `#include <${name}.h>`), source].join("\n");
  execFileSync("cc", ["-w", "-pthread", ...flags, "-x", "c", "-", "-o", file], { input });
  return file;
}
