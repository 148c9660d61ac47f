import { z } from "zod";
import { credentialSchema } from "../network/credential-schema.js";
import { listOf, ruleSchema } from "../rules/rule-schema.js";
import type { SourcedRule } from "../rules/rule-set.js";
import { argumentSchema, upstreamSchema } from "../upstream/upstream-schema.js";
import { maskedDefinition } from "../upstream/upstream-secrets.js";
import { maskedValue } from "./address-settings.js";
import type { KeyPath } from "./diagnostics.js";
import type { PolicyFile } from "./policy-schema.js";

export type LayerName = SourcedRule["layer"];

const LISTS = [
  "paths.write",
  "paths.read_only",
  "paths.hide",
  "paths.disposable",
  "network.allow",
  "network.deny",
  "env.keep",
  "env.drop",
  "ssh.hosts",
  "serial.devices",
  "service.agents",
  "service.approvers",
  "service.auditors",
  "service.admins",
] as const;
export type ListName = (typeof LISTS)[number];

const origin = { source: z.string(), layer: z.enum(["preset", "system", "user", "flag", "project"]) };

/** It has a schema because the trust store saves the project layer's statements. */
export const statementSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("rule"), definition: ruleSchema, ...origin }),
  z.object({ kind: z.literal("upstream"), name: z.string(), definition: upstreamSchema, ...origin }),
  z.object({ kind: z.literal("credential"), name: z.string(), definition: credentialSchema, ...origin }),
  z.object({ kind: z.literal("argument"), definition: argumentSchema, ...origin }),
  z.object({ kind: z.literal("override"), id: z.string(), ...origin }),
  z.object({ kind: z.literal("entry"), list: z.enum(LISTS), glob: z.string(), ...origin }),
  z.object({
    kind: z.literal("setting"),
    key: z.string(),
    value: z.union([z.string(), z.number(), z.boolean()]),
    ...origin,
  }),
]);

/** One rule, list entry or setting of a layer. Layers are merged, trusted and shown statement by statement. */
export type Statement = z.infer<typeof statementSchema>;
export type StatementOf<Kind extends Statement["kind"]> = Extract<Statement, { kind: Kind }>;
export type SettingStatement = StatementOf<"setting">;

export const ofKind = <Kind extends Statement["kind"]>(
  statements: readonly Statement[],
  kind: Kind,
): StatementOf<Kind>[] => statements.filter((statement): statement is StatementOf<Kind> => statement.kind === kind);

/** Overrides come first, so that they affect only the rules of earlier files. */
export function statementsOf(content: PolicyFile, layer: LayerName, at: (path: KeyPath) => string): Statement[] {
  const { overrides = [], rule = [], upstream = {}, credential = {}, argument = [], ...rest } = content;
  const { $schema: _schema, version: _version, ...settings } = rest;
  const from = (...path: KeyPath): Pick<Statement, "source" | "layer"> => ({ source: at(path), layer });
  const flatten = (value: unknown, path: string[]): Statement[] => {
    const key = path.join(".");
    if (Array.isArray(value)) {
      return value.map((glob, index) => ({ kind: "entry", list: key as ListName, glob, ...from(...path, index) }));
    }
    if (typeof value !== "object")
      return [{ kind: "setting", key, value: value as SettingStatement["value"], ...from(...path) }];
    return Object.entries(value ?? {}).flatMap(([name, inner]) => flatten(inner, [...path, name]));
  };
  return [
    ...overrides.map((id, index): Statement => ({ kind: "override", id, ...from("overrides", index) })),
    ...rule.map((definition, index): Statement => ({ kind: "rule", definition, ...from("rule", index) })),
    ...Object.entries(upstream).map(
      ([name, definition]): Statement => ({ kind: "upstream", name, definition, ...from("upstream", name) }),
    ),
    ...Object.entries(credential).map(
      ([name, definition]): Statement => ({ kind: "credential", name, definition, ...from("credential", name) }),
    ),
    ...argument.map((definition, index): Statement => ({ kind: "argument", definition, ...from("argument", index) })),
    ...flatten(settings, []),
  ];
}

/** A short description for messages. */
export function summaryOf(statement: Statement): string {
  switch (statement.kind) {
    case "rule":
      return `${statement.definition.decision} rule ${statement.definition.id}`;
    case "upstream":
      return `upstream ${statement.name} ${JSON.stringify(maskedDefinition(statement.definition))}`;
    case "credential":
      return `credential ${statement.name}: $${statement.definition.env} to ${statement.definition.hosts.join(", ")}`;
    case "argument": {
      const { name, tool, is } = statement.definition;
      return `argument ${listOf(name).join(", ")} of ${listOf(tool).join(", ")} is ${is}`;
    }
    case "override":
      return `override of ${statement.id}`;
    case "entry":
      return `${statement.list} ${JSON.stringify(statement.glob)}`;
    case "setting":
      return `${statement.key} = ${JSON.stringify(maskedValue(statement.key, statement.value))}`;
  }
}
