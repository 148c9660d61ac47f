import { existsSync } from "node:fs";
import { build, install, tool } from "./setup.js";

// As `prepare` this runs inside npm's own install, which must not be started a second time.
if (!existsSync(tool("tsc"))) install();
build();
