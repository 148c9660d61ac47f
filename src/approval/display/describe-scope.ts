// What an approval covers and for how long, in the same words before and after it is given.
import { printable } from "../../common/text/printable.js";
import type { ApprovalScope } from "../approval-request.js";
import { grantHolderOf } from "../grant-holder.js";
import type { Grant } from "../grants.js";
import type { ApprovalView } from "./approval-view.js";

interface Asker {
  readonly principal: string;
  readonly workspace: string;
  readonly terminal?: string;
}

export const isAccessView = ({ kind }: Pick<ApprovalView, "kind">): boolean =>
  kind === "connect" || kind === "credential";

export const subjectsOf = (matches: readonly { readonly subject?: string }[]): string =>
  [...new Set(matches.flatMap(({ subject }) => subject ?? []))].join(" and ");

/** Where and how long an approval of a connection or a credential holds. */
export function describeExtent({ workspace, terminal }: Asker, scope: ApprovalScope): string {
  return {
    once: `for the rest of this ${terminal ? "command" : "call"}`,
    terminal: `in terminal ${terminal}, until it closes`,
    project: `in the workspace ${workspace}, until it is revoked`,
    always: "in every workspace, until it is revoked",
  }[scope];
}

function describeHolder(asker: Asker, scope: ApprovalScope): string {
  const holder = scope === "always" ? grantHolderOf(asker) : asker.principal;
  return holder === asker.principal ? holder : `${holder}'s unnamed agents`;
}

/** What approving with `scope` covers. Undefined for a command that runs once, which needs no explanation. */
export function describeScope(view: ApprovalView, scope: ApprovalScope): string | undefined {
  if (isAccessView(view)) {
    const subjects = subjectsOf(view.rules) || "it";
    const who = `any program of ${describeHolder(view, scope)}`;
    return printable(`This allows ${subjects} for ${who}, ${describeExtent(view, scope)}.`);
  }
  if (scope === "once") return undefined;
  const until = scope === "terminal" ? `until terminal ${view.terminal} closes` : "until you revoke it";
  return printable(
    `This lets ${view.principal} repeat exactly this, in ${view.cwd} and on the same paths, without asking, ${until}.` +
      " The agent may change a script or build file that it runs.",
  );
}

/** A grant in a list: what it allows, and to whom and where. Not escaped for display. */
export function describeGrant(grant: Grant): { what: string; extent: string } {
  const { scope, principal, cwd, command } = grant;
  if (!("covers" in grant)) return { what: command, extent: `to ${principal}, in ${cwd}` };
  return {
    what: subjectsOf(grant.covers),
    extent: `to any program of ${describeHolder(grant, scope)}, ${describeExtent(grant, scope)}`,
  };
}

export const grantScopeName = ({ scope, terminal }: Grant): string =>
  ({ terminal: `for terminal ${terminal}`, project: "for the project", always: "always" })[scope];
