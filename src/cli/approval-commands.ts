import { Command, Option } from "commander";
import { SCOPES, type Scope } from "../approval/approval.js";
import { describeGrant, describeSequel } from "../approval/describe.js";
import type { Grant } from "../approval/grants.js";
import { type ApprovalView, othersNeeded } from "../approval/view.js";
import { visible } from "../common/visible.js";
import { counted } from "../common/wording.js";
import { EXIT_FAILED_CHECK } from "./exit.js";
import { aboutRequest, runningDaemon, startedDaemon, tell } from "./human-link.js";
import { isConfirmed } from "./keyboard.js";
import { print, printJson, showApproval } from "./output.js";
import { watchRequests } from "./watch.js";

async function listRequests({ json }: { json?: boolean }): Promise<void> {
  const daemon = await runningDaemon();
  const views = daemon ? await tell(daemon, { op: "approvals" }) : [];
  if (json) return printJson(views);
  for (const view of views) {
    showApproval(view, process.stdout);
    print(
      `Answer with: ptygate ${view.secret ? "secret" : "approve"} ${view.id}, or ptygate deny ${view.id} [--note TEXT]\n`,
    );
  }
  if (views.length === 0) print("No request waits for an answer.");
}

function sequelOf(view: ApprovalView): string {
  const missing = othersNeeded(view);
  return missing > 0 ? `It waits for ${counted(missing, "more approver")}.` : describeSequel(view);
}

async function approve(id: string, { for: scope }: { for: Scope }): Promise<void> {
  const view = await aboutRequest({ op: "view", id });
  showApproval(view, process.stdout);
  if (scope !== "once" && view.scopes.includes(scope)) {
    print(describeGrant(view, scope));
    if (!(await isConfirmed("Grant it?"))) {
      print(`Request ${id} stays open.`);
      process.exitCode = EXIT_FAILED_CHECK;
      return;
    }
  }
  // Unless they were asked again, they decided before this view was printed.
  const seen = scope !== "once" && process.stdin.isTTY ? view.loss_serial : undefined;
  const grant = await aboutRequest({ op: "answer", id, decision: "approve", scope, seen });
  print(`Approved. ${sequelOf(view)}`);
  if (grant) print(`To take the grant back: ptygate revoke ${grant.id}`);
}

async function deny(id: string, { note }: { note?: string }): Promise<void> {
  await aboutRequest({ op: "answer", id, decision: "deny", note });
  print(`Denied request ${visible(id)}.`);
}

function describeStanding({ id, terminal, principal, cwd, command, rules, by, created_at }: Grant): string {
  return [
    `${id}: ${terminal ? `for terminal ${terminal}` : "always"}, given by ${by} at ${created_at}`,
    `  ${command}`,
    `  to ${principal}, in ${cwd}, past ${rules.join(", ")}`,
  ]
    .map(visible)
    .join("\n");
}

async function listGrants({ json }: { json?: boolean }): Promise<void> {
  const grants = await tell(await startedDaemon(), { op: "grants" });
  if (json) printJson(grants);
  else print(grants.map(describeStanding).join("\n") || "There are no standing grants.");
}

async function revoke(id: string): Promise<void> {
  print(`Revoked ${describeStanding(await tell(await startedDaemon(), { op: "revoke", id }))}`);
}

export const approvalCommands = (): Command[] => [
  new Command("approvals")
    .description("list the requests that wait for a human")
    .option("--watch", "stay, show each new request and take the answer")
    .option("--json", "print JSON; with --watch, one request a line")
    .action((options) => (options.watch ? watchRequests(options) : listRequests(options))),
  new Command("approve")
    .description("let a held call run")
    .argument("<id>", "the request")
    .addOption(new Option("--for <scope>", "also allow exactly this call again").choices(SCOPES).default("once"))
    .action(approve),
  new Command("deny")
    .description("refuse a held call, also one that is approved and has not run yet")
    .argument("<id>", "the request")
    .option("--note <text>", "what the agent should know")
    .action(deny),
  new Command("grants").description("list standing approvals").option("--json", "print JSON").action(listGrants),
  new Command("revoke").description("take a standing approval back").argument("<id>", "the grant").action(revoke),
];
