import { existsSync } from "node:fs";
import { build, install, tool } from "./setup.js";

// As `prepare` this runs inside npm's own install, which is started a second time only if it left the compiler out.
if (process.env.npm_lifecycle_event !== "prepare" || !existsSync(tool("tsc"))) install();
build();
