import { build, install } from "./setup.js";

if (Number.parseInt(process.versions.node, 10) < 22) {
  console.error(`The conformance suite needs Node 22 or later, and this is ${process.version}.`);
  process.exit(2);
}

install();
build();

await import("../test/conformance/run.js");
