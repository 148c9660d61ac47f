import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { localFiles } from "../../src/policy/host/local-files.js";
import { judge } from "../../src/policy/judge.js";
import { loadPolicy } from "../../src/policy/load/load-policy.js";
import { writeFiles } from "../support/scratch.js";

/**
 * A throwaway workspace and home for one test file, judged under the real presets. Nothing here runs a command.
 * Call it at the top of the file or of a `describe`. `policy` is the text of the user's policy.toml.
 */
export function judgeFixture({ policy = "", files = {} } = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "ptygate-judge-")));
  afterAll(() => rmSync(root, { recursive: true, force: true }));
  const [home, workspace, own] = ["home", "work/project", "own"].map((name) => join(root, name));
  for (const folder of [home, workspace]) mkdirSync(folder, { recursive: true });
  writeFiles(own, { "policy.toml": policy });
  writeFiles(workspace, files);

  const policies = new Map();
  function facts(level = "medium") {
    const env = { HOME: home, PTYGATE_HOME: own };
    if (!policies.has(level))
      policies.set(level, loadPolicy({ env, workspace, level, systemFolder: join(root, "etc") }));
    const shared = { workspace, home, cwd: workspace, principal: "tester", own: [own] };
    return { ...shared, policy: policies.get(level), files: localFiles() };
  }

  const verdict = (command, level = "medium") => judge({ kind: "run", tool: "terminal_run", command }, facts(level));

  /** `line` typed at `argv`, such as `["psql"]`. With no `argv`, at a reader that cannot be seen. */
  function typed(line, argv, level = "medium") {
    const reader = { kind: argv ? "program" : "unknown", programs: argv ? [argv] : [], shellBehind: false };
    const request = {
      kind: "input",
      tool: "terminal_send",
      typed: `${line}\r`,
      submitted: line,
      edited: false,
      reader,
    };
    return judge(request, facts(level));
  }

  const decision = (command, level = "medium") => verdict(command, level).decision;
  const ids = (command, level = "medium") => verdict(command, level).rules.map((match) => match.id);
  return { root, home, workspace, own, facts, verdict, decision, ids, typed };
}
