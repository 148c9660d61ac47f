import { expect, test } from "vitest";
import { workspaceFacts } from "../../../src/cli/policy/effective-inputs.js";
import { judge } from "../../../src/policy/judge.js";
import { machine } from "../../support/policy-machine.js";

test.each([
  ["write", "notes.md", "allow allow allow"],
  ["delete", "src", "allow allow allow"],
  ["write", ".git/config", "allow allow allow"],
  ["delete", ".git/refs/heads/main", "allow allow allow"],
  ["write", ".env", "allow allow deny"],
  ["delete", ".ptygate/policy.toml", "deny deny deny"],
  ["write", ".mcp.json", "deny deny deny"],
])("an undo that would %s %s gets, from low to high: %s", (access, name, expected) => {
  const decisionAt = (level) => {
    const site = machine({}, { level });
    const request = { kind: "tool", tool: "workspace_undo", files: [{ access, path: site.path(`work/${name}`) }] };
    return judge(request, workspaceFacts(site.inputs, site.load())).decision;
  };
  expect(["low", "medium", "high"].map(decisionAt).join(" ")).toBe(expected);
});
