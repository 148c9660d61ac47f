import { Command, Option } from "commander";
import { APPROVAL_SCOPES, type ApprovalScope } from "../../approval/approval-request.js";
import { type ApprovalView, otherApprovalsNeeded } from "../../approval/display/approval-view.js";
import { describeNextStep } from "../../approval/display/describe.js";
import {
  describeExtent,
  describeGrant,
  describeScope,
  grantScopeName,
  isAccessView,
} from "../../approval/display/describe-scope.js";
import type { Grant } from "../../approval/grants.js";
import { print, printFailure, printJson, printLines } from "../../common/output.js";
import { plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { callAboutRequest, callDaemon, connectIfDaemonRuns, startAndCallDaemon } from "../daemon/human-client.js";
import { isConfirmed } from "../keyboard.js";
import { needsConfirmation } from "./prompt-for-answer.js";
import { showApproval } from "./show-approval.js";
import { watchRequests } from "./watch-requests.js";

async function listRequests({ json }: { json?: boolean }): Promise<void> {
  const daemon = await connectIfDaemonRuns();
  const views = daemon ? await callDaemon(daemon, { op: "approvals" }) : [];
  if (json) return printJson(views);
  for (const view of views) {
    showApproval(view, process.stdout);
    const verb = view.secret ? "secret" : "approve";
    print(`Answer with: ptygate ${verb} ${view.id}, or ptygate deny ${view.id} [--note TEXT]\n`);
  }
  if (views.length === 0) print("No request waits for an answer.");
}

function whatHappensNext(view: ApprovalView): string {
  const missing = otherApprovalsNeeded(view);
  return missing > 0 ? `It waits for ${plural(missing, "more approver")}.` : describeNextStep(view);
}

async function approve(id: string, { for: scope }: { for?: ApprovalScope }): Promise<void> {
  const view = await callAboutRequest({ op: "view", id });
  showApproval(view, process.stdout);
  const chosen = scope ?? view.default_scope;
  const isOffered = view.scopes.includes(chosen);
  const covers = isOffered && describeScope(view, chosen);
  if (covers) print(covers);
  const mustConfirm = isOffered && needsConfirmation(view, chosen);
  if (mustConfirm && !(await isConfirmed("Grant it?"))) return printFailure(`Request ${id} stays open.`);
  // Unless the human just confirmed a grant, they decided before this view was printed, so it does not count as seen.
  const seen = mustConfirm && process.stdin.isTTY ? view.loss_serial : undefined;
  const grant = await callAboutRequest({ op: "answer", id, decision: "approve", scope, seen });
  // With a quorum, the narrowest answer counts.
  const isSettled = isAccessView(view) && otherApprovalsNeeded(view) <= 0;
  const extent = isSettled ? ` ${printable(describeExtent(view, grant?.scope ?? "once"))}` : "";
  print(`Approved${extent}. ${whatHappensNext(view)}`);
  if (grant) print(`To take the grant back: ptygate revoke ${grant.id}`);
}

async function deny(id: string, { note }: { note?: string }): Promise<void> {
  await callAboutRequest({ op: "answer", id, decision: "deny", note });
  print(`Denied request ${printable(id)}.`);
}

function grantLines(grant: Grant, prefix = ""): string[] {
  const { id, rules, by, created_at } = grant;
  const { what, extent } = describeGrant(grant);
  return [
    `${prefix}${id}: ${grantScopeName(grant)}, given by ${by} at ${created_at}`,
    `  ${what}`,
    `  ${extent}, past ${rules.join(", ")}`,
  ];
}

async function listGrants({ json }: { json?: boolean }): Promise<void> {
  const grants = await startAndCallDaemon({ op: "grants" });
  if (json) printJson(grants);
  else printLines(grants.length > 0 ? grants.flatMap((grant) => grantLines(grant)) : ["There are no standing grants."]);
}

async function revoke(id: string): Promise<void> {
  printLines(grantLines(await startAndCallDaemon({ op: "revoke", id }), "Revoked "));
}

export const approvalCommands = (): Command[] => [
  new Command("approvals")
    .description("list the requests that wait for a human")
    .option("--watch", "stay, show each new request and take the answer")
    .option("--json", "print JSON; with --watch, one request a line")
    .action((options) => (options.watch ? watchRequests(options) : listRequests(options))),
  new Command("approve")
    .description("let a held call run, or a program connect or use a credential")
    .argument("<id>", "the request")
    .addOption(
      new Option("--for <scope>", "how long it holds; by default once, or terminal for a credential").choices(
        APPROVAL_SCOPES,
      ),
    )
    .action(approve),
  new Command("deny")
    .description("refuse a held call, also one that is approved and has not run yet")
    .argument("<id>", "the request")
    .option("--note <text>", "what the agent should know")
    .action(deny),
  new Command("grants").description("list standing approvals").option("--json", "print JSON").action(listGrants),
  new Command("revoke").description("take a standing approval back").argument("<id>", "the grant").action(revoke),
];
