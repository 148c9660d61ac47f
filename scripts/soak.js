import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { build, install, ROOT, runTests } from "./setup.js";

install();
build();

await import("../bench/soak/main.js");

const enduranceTests = readdirSync(join(ROOT, "test"), { recursive: true })
  .map((file) => join("test", file))
  .filter((file) => file.endsWith(".test.ts") && readFileSync(join(ROOT, file), "utf8").includes("soakSize("));
runTests(enduranceTests, { ...process.env, PTYGATE_SOAK: "1" });
