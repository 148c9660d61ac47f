import { delimiter } from "node:path";
import { build, install } from "./setup.js";

install();
build();

// Undo what `npm run` did, or the agent's own npm would inherit this project's folder, settings and programs.
process.chdir(process.env.INIT_CWD ?? ".");
for (const name of Object.keys(process.env)) {
  if (/^(npm_|INIT_CWD$)/.test(name)) delete process.env[name];
}
const path = process.env.PATH.split(delimiter);
process.env.PATH = path.slice(path.findIndex((folder) => folder.endsWith("node-gyp-bin")) + 1).join(delimiter);

await import("../dist/cli/main.js");
