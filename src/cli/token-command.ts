import { resolve } from "node:path";
import { Command, Option } from "commander";
import { GateError } from "../common/errors.js";
import { print, printJson } from "../common/output.js";
import { printable } from "../common/text/printable.js";
import type { TokenListing } from "../daemon/token-service.js";
import { ROLES, type Role } from "../identity/roles.js";
import { isRootOrHome, workspaceOf } from "./client-flags.js";
import { callDaemon, connectOrStartDaemon } from "./daemon/human-client.js";
import { parseDurationMs } from "./durations.js";

interface CreateFlags {
  readonly name: string;
  readonly role: Role;
  readonly workspace?: string;
  readonly runAs?: string;
  readonly person?: string;
  readonly expires: string;
}

async function create({ expires, workspace: given, ...wish }: CreateFlags): Promise<void> {
  const lifeMs = parseDurationMs(expires.trim().toLowerCase());
  if (lifeMs === undefined) {
    throw new GateError("invalid", {
      what: `--expires cannot be "${expires}".`,
      next: "Give a length of time, such as 15m, 12h or 90d.",
    });
  }
  const here = workspaceOf({});
  // The daemon looks for a given folder: on a service it may be one that only the token's user can reach.
  const place = given === undefined ? { folder: isRootOrHome(here) ? undefined : here } : { workspace: resolve(given) };
  print(await callDaemon(await connectOrStartDaemon(), { op: "token-create", ...wish, ...place, lifeMs }));
}

function describe({ name, role, person, workspace, run_as, expired, expires_at }: TokenListing): string {
  const facts = [
    role,
    person !== name && `for ${person}`,
    run_as && `run as ${run_as}`,
    workspace && `in ${workspace}`,
  ];
  return printable(`${name}: ${facts.filter(Boolean).join(", ")}; ${expired ? "expired" : "expires"} ${expires_at}`);
}

async function list({ json }: { json?: boolean }): Promise<void> {
  const tokens = await callDaemon(await connectOrStartDaemon(), { op: "token-list" });
  if (json) printJson(tokens);
  else print(tokens.map(describe).join("\n") || "There are no tokens.");
}

async function revoke(name: string): Promise<void> {
  const { role } = await callDaemon(await connectOrStartDaemon(), { op: "token-revoke", name });
  print(`Revoked the token ${name}.${role === "agent" ? " Its terminals, requests and grants are gone with it." : ""}`);
}

export function tokenCommand(): Command {
  const token = new Command("token").description("make, list and revoke tokens for MCP over HTTP and for the console");
  token
    .command("create")
    .description("make a token and print it, this once")
    .requiredOption("--name <name>", "what it is called in the log, in rules and by `token revoke`")
    .addOption(new Option("--role <role>", "what it may do").choices(ROLES).makeOptionMandatory())
    .option(
      "--workspace <folder>",
      "where an agent works (default: http.workspace, else on your own daemon this folder)",
    )
    .option("--run-as <user>", "on a service, the user that an agent's shells run as (default: service.run_as)")
    .option("--person <name>", "who it counts as, for a quorum and for self-approval (default: its name)")
    .option("--expires <time>", "how long it works, such as 12h or 90d", "30d")
    .action(create);
  token.command("list").description("list the tokens, without their text").option("--json", "print JSON").action(list);
  token
    .command("revoke")
    .description("end a token, with its terminals, requests and grants")
    .argument("<name>", "its name")
    .action(revoke);
  return token;
}
