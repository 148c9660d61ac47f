import { install } from "./setup.js";

install();

await import("../test/install/main.js");
