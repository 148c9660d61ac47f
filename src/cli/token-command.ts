import { resolve } from "node:path";
import { Command, Option } from "commander";
import { print, printJson } from "../common/output.js";
import { printable } from "../common/text/printable.js";
import type { TokenListing } from "../daemon/token-service.js";
import { ROLES, type Role } from "../identity/roles.js";
import { isRootOrHome, workspaceOf } from "./client-flags.js";
import { startAndCallDaemon } from "./daemon/human-client.js";
import { invalidFlag, parseDurationMs } from "./options.js";

interface CreateFlags {
  readonly name: string;
  readonly role: Role;
  readonly workspace?: string;
  readonly runAs?: string;
  readonly person?: string;
  readonly expires: string;
}

async function create({ expires, workspace: given, ...options }: CreateFlags): Promise<void> {
  const lifeMs = parseDurationMs(expires.trim().toLowerCase());
  if (lifeMs === undefined) throw invalidFlag("--expires", expires, "a length of time, such as 15m, 12h or 90d");
  const cwd = workspaceOf({});
  // The daemon resolves a given workspace, because on a service only the token's user may be able to reach it.
  const location =
    given === undefined ? { folder: isRootOrHome(cwd) ? undefined : cwd } : { workspace: resolve(given) };
  print(await startAndCallDaemon({ op: "token-create", ...options, ...location, lifeMs }));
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
  const tokens = await startAndCallDaemon({ op: "token-list" });
  if (json) printJson(tokens);
  else print(tokens.map(describe).join("\n") || "There are no tokens.");
}

async function revoke(name: string): Promise<void> {
  const { role } = await startAndCallDaemon({ op: "token-revoke", name });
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
