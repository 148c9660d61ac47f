import { realpathSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { GateError, messageOf, systemCodeOf } from "../../common/errors.js";
import { print, printStderr } from "../../common/output.js";
import { printable } from "../../common/text/printable.js";
import { toolsetNamed } from "../../mcp/toolsets/toolset-named.js";
import { type ClientFlags, isRootOrHome, workspaceOf } from "../client-flags.js";
import { assertHuman } from "../daemon/human-client.js";
import { readClientFile, writeClientFile } from "./client-file.js";
import type { McpClient } from "./mcp-clients.js";
import { mergeServerEntry } from "./merge-entry.js";
import { argumentsFromFlags, MAIN, serverEntry } from "./server-entry.js";

function assertLiteral({ title, variable }: McpClient, given: readonly string[]): void {
  const { command, args, env = {} } = serverEntry(given);
  const word = [command, ...args, ...Object.values(env)].find((one) => variable?.test(one));
  if (word === undefined) return;
  throw new GateError("invalid", {
    what: `${title} would take the $ in "${word}" for a variable.`,
    next: "Use a name or a path without it.",
  });
}

async function write(client: McpClient, flags: ClientFlags, given: readonly string[]): Promise<void> {
  const workspace = workspaceOf(flags);
  await assertHuman({ env: process.env });
  const name = client.file(process.env);
  if (!isAbsolute(name) && flags.workspace === undefined && isRootOrHome(workspace)) {
    throw new GateError("invalid", {
      what: `Nothing was written: ${name} belongs in a project, and this is ${workspace}.`,
      next: "Run it in your project, or pass --workspace with its path.",
    });
  }
  const file = resolve(workspace, name);
  try {
    const old = readClientFile(file);
    const text = mergeServerEntry(client, file, old ?? "", given);
    if (text !== old) writeClientFile(file, old, text);
    const real = realpathSync(file);
    print(printable(text === old ? `${real} starts this ptygate already.` : `Wrote ${real}. Restart ${client.title}.`));
  } catch (error) {
    const isAboutFile = error instanceof GateError ? error.code === "bad_config" : systemCodeOf(error);
    if (!isAboutFile) throw error;
    throw new GateError("bad_config", { what: "Nothing was written.", next: messageOf(error).trim() });
  }
}

/** The configuration is alone on stdout, so that it can be sent to a file. */
export async function runSetup(client: McpClient, flags: ClientFlags, shouldWrite?: boolean): Promise<void> {
  toolsetNamed(flags.toolset);
  const given = argumentsFromFlags(flags);
  assertLiteral(client, given);
  if (shouldWrite) {
    await write(client, flags, given);
  } else {
    const file = client.file(process.env);
    const where = isAbsolute(file) ? file : `${file} in your project`;
    printStderr(`Put this in ${where}, or add --write to have it done.`, "");
    print(mergeServerEntry(client, file, "", given).trimEnd());
  }
  printStderr("", `Turn off ${client.title}'s own shell tool, which goes around the gate.`, `  ${client.shellOff}`);
  if (MAIN.includes("/_npx/")) {
    printStderr("", "This ptygate is in npx's cache, which may be emptied. Install it, and set the client up again.");
  }
}
