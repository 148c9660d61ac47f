import { relative } from "node:path";
import { digestOf } from "../../common/digests.js";
import { restricts, tightens } from "../merge/tightening.js";
import { credentialVariableGuards } from "../network/network-statements.js";
import { PolicyError, policyErrorAt } from "./diagnostics.js";
import { fileStatements } from "./file-statements.js";
import type { PolicyText } from "./policy-text.js";
import type { PolicySources } from "./sources.js";
import { type Statement, summaryOf } from "./statement.js";

export interface ProjectLayer {
  /** The statements in its current files. */
  readonly statements: readonly Statement[];
  readonly digest: string;
  /** A human has trusted exactly this content. */
  readonly trusted: boolean;
  /** Restrictions that were removed from its files, and still apply because no human has released them. */
  readonly removed: readonly Statement[];
  readonly hasUnrecordedRestrictions: boolean;
}

export function projectStatements({ file, text, linked }: PolicyText): readonly Statement[] {
  try {
    return fileStatements(file, text, "project");
  } catch (error) {
    if (!(linked && error instanceof PolicyError)) throw error;
    // Diagnostics quote the file and reach the agent, who may have pointed the link at a secret.
    throw policyErrorAt(
      file,
      "It links to a file that is not a valid policy. Run `ptygate policy check` on that file.",
    );
  }
}

/** Equal for statements that restrict the same thing. A rule's name and wording may change freely. */
function subjectOf(statement: Statement): string {
  if (statement.kind === "setting") return statement.key;
  if (statement.kind !== "rule") return summaryOf(statement);
  const { id: _id, reason: _reason, hint: _hint, match: _match, no_match: _noMatch, ...effect } = statement.definition;
  return JSON.stringify(effect);
}

/** The restrictions in `statements` that are stricter than `others`: the strictest one for each subject. */
function restrictionsBeyond(statements: readonly Statement[], others: readonly Statement[]): Statement[] {
  const strictest = new Map<string, Statement>();
  for (const statement of [...others, ...statements].filter(restricts)) {
    const subject = subjectOf(statement);
    const before = strictest.get(subject);
    if (!before || (statement.kind === "setting" && before.kind === "setting" && tightens(statement, before))) {
      strictest.set(subject, statement);
    }
  }
  const known = new Set(others);
  return [...strictest.values()].filter((statement) => !known.has(statement));
}

export function projectLayerOf(written: readonly Statement[], sources: PolicySources, workspace: string): ProjectLayer {
  const digest = digestOf(sources.project.map(({ file, text }) => [relative(workspace, file), text]));
  const trusted = digest === sources.trust.digest;
  // These guards are restrictions of the layer, and so outlast the trust. Otherwise an agent could end it to get the values.
  const statements = trusted ? [...written, ...credentialVariableGuards(written)] : written;
  return {
    statements,
    digest,
    trusted,
    removed: restrictionsBeyond(sources.trust.restrictions, statements),
    hasUnrecordedRestrictions: restrictionsBeyond(statements, sources.trust.restrictions).length > 0,
  };
}
