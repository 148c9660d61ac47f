// Before `npm pack` and `npm publish`: adds the native files for every processor that a compiler here can serve.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { build, buildNative, install, ROOT } from "./setup.js";

install();
// The benchmarks leave files of their own there.
rmSync(join(ROOT, "dist"), { recursive: true, force: true });
build();
const missing = ["x64", "arm64"].filter((arch) => !buildNative(arch));
if (missing.length > 0) {
  console.error(`This package has no exec gate for Linux on ${missing.join(" or ")}. See docs/install.md.`);
  if (process.env.npm_command === "publish") process.exit(1);
}
