import { build, install } from "./setup.js";

install();
build();

await import("../bench/soak.js");
