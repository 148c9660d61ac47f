// npm run bench -- [PART…] [--corpus FILE]
import { availableParallelism } from "node:os";
import { parseArgs } from "node:util";
import { audit } from "./audit.js";
import { query } from "./audit-query.js";
import { backends } from "./backends.js";
import { echo, flood } from "./commands.js";
import { webConsole } from "./console.js";
import { build, exec, start } from "./enforcement.js";
import { launch, list } from "./launch.js";
import { network } from "./network/main.js";
import { churn, gigabyte, idle } from "./resources.js";
import { service } from "./service.js";
import { toolsets } from "./toolsets.js";
import { undo } from "./undo.js";
import { upstream } from "./upstream.js";
import { verdicts } from "./verdicts.js";
import { wrap } from "./wrap.js";

const PARTS = {
  echo,
  flood,
  launch,
  list,
  idle,
  backends,
  verdicts,
  build,
  exec,
  start,
  gigabyte,
  churn,
  audit,
  query,
  toolsets,
  service,
  upstream,
  undo,
  network,
  wrap,
  console: webConsole,
};

const { values, positionals } = parseArgs({ options: { corpus: { type: "string" } }, allowPositionals: true });
const unknown = positionals.find((name) => !Object.hasOwn(PARTS, name));
if (unknown) {
  console.error(`There is no part "${unknown}". The parts are: ${Object.keys(PARTS).join(", ")}.`);
  process.exit(2);
}

console.log(`Node ${process.version}, ${process.platform} ${process.arch}, ${availableParallelism()} cores\n`);
for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS)) await PARTS[name](values);
