import { join, relative } from "node:path";
import type { HeldAction, WithheldFile } from "../../approval/held-action.js";
import { digestOf, sha256 } from "../../common/digests.js";
import { ellipsize } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { AUTORUN_FILE } from "../../policy/tables/autorun-table.js";
import type { Match } from "../../policy/verdict.js";
import { bytesOf } from "../../undo/autorun/item.js";
import type { Proposal } from "../../undo/autorun/messages.js";
import type { ChangeOrigin } from "../../undo/protocol.js";
import type { StoreDirectory } from "../../undo/store-directory.js";
import type { Client } from "../client.js";

export const AUTORUN_RULE = "autorun.review";
/** Nobody reads more, and a request is never truncated. */
const MAX_DIFF_CHARS = 256 * 1024;
const SHOWN_PATHS = 3;
const SHOWN_PATH_CHARS = 120;

/** Each key of git's configuration is withheld by itself. */
const keyOf = ({ path, settings }: Proposal): string => JSON.stringify([path, settings?.map(([key]) => key)]);

const digestOfProposal = ({ path, after, settings }: Proposal): string => digestOf([path, settings ?? after]);

/** What one command's changes to files that run later would be, if a human approved them. */
export class WithheldChange {
  constructor(
    readonly origin: ChangeOrigin,
    readonly proposals: readonly Proposal[],
    private readonly directory: StoreDirectory,
  ) {}

  /** For a message to the agent, which must not learn the names in a hidden folder by linking to it. */
  get names(): string {
    const paths = [
      ...new Set(this.proposals.filter(({ isDormant }) => !isDormant).map(({ path }) => this.#relative(path))),
    ];
    const shown = paths.slice(0, SHOWN_PATHS).map((path) => ellipsize(printable(path), SHOWN_PATH_CHARS));
    return shown.join(", ") + (paths.length > SHOWN_PATHS ? ` and ${paths.length - SHOWN_PATHS} more` : "");
  }

  get canBeShown(): boolean {
    return this.proposals.reduce((chars, { diff }) => chars + (diff?.length ?? Infinity), 0) <= MAX_DIFF_CHARS;
  }

  /** A later version of a file replaces an earlier one. */
  with(later: WithheldChange): WithheldChange {
    const all = new Map([...this.proposals, ...later.proposals].map((proposal) => [keyOf(proposal), proposal]));
    return new WithheldChange(later.origin, [...all.values()], this.directory);
  }

  includes({ proposals }: WithheldChange): boolean {
    const own = new Set(this.proposals.map(digestOfProposal));
    return proposals.every((proposal) => own.has(digestOfProposal(proposal)));
  }

  /** Its `details` go in the audit log, so they have digests and no content. */
  actionFor(client: Client, isShown: boolean): HeldAction {
    const files = this.proposals.map(({ path, after }) => ({
      path: this.#relative(path),
      sha256: after && sha256(bytesOf(after)),
    }));
    return {
      principal: client.principal,
      workspace: this.directory.workspace,
      cwd: this.directory.workspace,
      request: { kind: "tool", tool: "autorun" },
      details: { files, made_by: this.origin.call },
      policyHash: client.policy.hash,
      rules: [this.#match()],
      placement: { kind: "in_place", enforcement: [], extras: [], prepared: [] },
      withheld: isShown ? this.proposals.map((proposal) => this.#shown(proposal, client)) : [],
      origin: { command: this.origin.command, parents: [] },
    };
  }

  #match(): Match {
    const readers = new Intl.ListFormat("en").format(new Set(this.proposals.map(({ by }) => by)));
    return {
      id: AUTORUN_RULE,
      decision: "ask",
      source: AUTORUN_FILE,
      reason: `This changes what runs later, outside the sandbox, through ${readers}.`,
      hint: "Do not make the change again or another way: an approval applies it.",
      paths: [...new Set(this.proposals.map(({ path }) => path))],
      // The next change may have any content.
      unsettled: true,
    };
  }

  #shown({ path, by, diff = "", isDormant, copy }: Proposal, { mask }: Client): WithheldFile {
    const text = isDormant ? diff.replace(/^new (.*)/, "existing $1, which this brings into force") : diff;
    const masked = mask(text);
    const kept = copy && join(this.directory.data, "autorun", copy);
    return { path: this.#relative(path), by, diff: masked, redacted: masked !== text, copy: kept };
  }

  #relative(path: string): string {
    return relative(this.directory.workspace, path);
  }
}
