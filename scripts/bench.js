import { build, install, step, tool } from "./setup.js";

install();
build();
// Some parts time single modules, which the bundle in dist/ does not offer.
step(tool("tsc"), []);

await import("../bench/main.js");
