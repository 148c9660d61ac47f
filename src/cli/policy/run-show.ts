import { print, printJson, printLines } from "../../common/output.js";
import { maskedSettings } from "../../policy/load/address-settings.js";
import { loadLayers } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { ofKind, type Statement, summaryOf } from "../../policy/load/statement.js";

const SUMMARY_COLUMNS = 56;

export function printStatements(title: string, statements: readonly Statement[]): void {
  if (statements.length === 0) return;
  const lines = statements.map((statement) => `  ${summaryOf(statement).padEnd(SUMMARY_COLUMNS)}  ${statement.source}`);
  printLines([title, ...lines]);
}

export function runShow(inputs: PolicyInputs, { json }: { json?: boolean }): void {
  const { policy, statements } = loadLayers(inputs);
  const { level, hash, files, warnings, settings, paths, network, credentials } = policy;
  const given = ofKind(statements, "setting");
  const overrides = ofKind(statements, "override");
  if (json) {
    printJson({
      level,
      hash,
      files,
      warnings,
      settings: maskedSettings(settings),
      sources: Object.fromEntries(given.map(({ key, source }) => [key, source])),
      paths,
      network: { allow: network.allow, deny: network.deny },
      credentials,
      arguments: policy.arguments,
      overrides: overrides.map(({ id, source }) => ({ id, source })),
      rules: policy.rules.all.map(({ definition, source, layer }) => ({ ...definition, source, layer })),
    });
    return;
  }
  const entries = ofKind(statements, "entry").sort((a, b) => a.list.localeCompare(b.list));
  const rules = policy.rules.all.map((rule) => ({ kind: "rule" as const, ...rule }));
  printStatements("Rules", rules);
  printStatements("Overrides", overrides);
  printStatements("Arguments of upstream tools", ofKind(statements, "argument"));
  printStatements("Credentials", ofKind(statements, "credential"));
  printStatements("Paths, hosts and variables", entries);
  printStatements("Settings", given);
  for (const warning of warnings) print(`warning: ${warning}`);
}
