import { GateError } from "../../common/errors.js";

export const CLIENT_NAMES = ["claude-code", "codex", "gemini", "opencode", "cursor", "vscode"] as const;

export type ClientName = (typeof CLIENT_NAMES)[number];

const ALIASES = new Map([
  ["claude", "claude-code"],
  ["gemini-cli", "gemini"],
  ["vs-code", "vscode"],
]);

export function clientName(typed: string): ClientName {
  const plain = typed.toLowerCase().replace(" ", "-");
  const name = CLIENT_NAMES.find((known) => known === (ALIASES.get(plain) ?? plain));
  if (name) return name;
  const next = `Name one of: ${CLIENT_NAMES.join(", ")}.`;
  throw new GateError("invalid", { what: `There is no client "${typed}".`, next });
}
