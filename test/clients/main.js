// Installs the real agent clients, and runs the checks on a machine that has only loopback.
import { existsSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseArgs } from "node:util";
import { ROOT } from "../../scripts/setup.js";
import { CLIENTS } from "./clients.js";
import { GROUPS } from "./groups.js";
import { installClients } from "./installation.js";
import { runIsolated } from "./isolation.js";

const LIMIT_MS = 30 * 60_000;

const { values, positionals } = parseArgs({
  options: { from: { type: "string" }, script: { type: "string" }, verbose: { type: "boolean" } },
  allowPositionals: true,
});
const known = [...Object.keys(CLIENTS), ...Object.keys(GROUPS)];
const unknown = values.script ? undefined : positionals.find((word) => !known.includes(word));
if (unknown) {
  console.error(`There is no client or group "${unknown}". Name any of: ${known.join(", ")}.`);
  process.exit(2);
}

function named(table) {
  const names = Object.keys(table).filter((name) => positionals.includes(name));
  return names.length > 0 ? names : Object.keys(table);
}

const installation = realpathSync(values.from ?? installClients(named(CLIENTS).map((name) => CLIENTS[name].package)));
const bin = join(installation, "node_modules/.bin");
const missing = named(CLIENTS).find((name) => !existsSync(join(bin, CLIENTS[name].program)));
if (missing) {
  console.error(`${missing} is not installed in ${installation}.`);
  process.exit(2);
}

const script = realpathSync(values.script ?? join(import.meta.dirname, "run-checks.js"));
process.exitCode = await runIsolated(
  [process.execPath, script, ...(values.script ? positionals : [...named(CLIENTS), ...named(GROUPS)])],
  {
    keep: [ROOT, installation, dirname(dirname(process.execPath)), script],
    env: { CLIENTS_BIN: bin, ...(values.verbose && { CLIENTS_VERBOSE: "1" }) },
    limitMs: LIMIT_MS,
  },
);
