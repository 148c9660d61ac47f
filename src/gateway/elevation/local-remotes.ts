import { join, resolve } from "node:path";
import { analyzeRequest } from "../../policy/analyze/analyze-request.js";
import type { Facts } from "../../policy/facts.js";
import type { PolicyRequest } from "../../policy/request.js";
import { realPathOf, statsOf } from "../../sandbox/disk.js";
import { hasGap } from "../../shell/word.js";
import { queryGitSync } from "./git-query.js";

const MAX_COMMANDS = 8;

/** The agent chooses the path, so only a git directory counts, and never a work tree. */
const gitDirsAt = (path: string): string[] =>
  [path, `${path}.git`, join(path, ".git")]
    .filter((directory) => ["HEAD", "objects", "refs"].every((name) => statsOf(join(directory, name))))
    .flatMap((directory) => realPathOf(directory) ?? []);

/** The repositories on this machine that the request's git commands name, by path or as a remote. */
export function localRemotesOf(request: PolicyRequest, facts: Facts): string[] {
  const steps = analyzeRequest(request, facts).steps.filter(({ program, scope }) => program === "git" && !scope.host);
  const found = steps.slice(0, MAX_COMMANDS).flatMap(({ args, cwds }) =>
    cwds
      .filter((cwd) => !hasGap(cwd))
      .flatMap((cwd) => {
        const operands = args.operands.slice(1, 3).map(({ word }) => word.text);
        const remotes = queryGitSync(cwd, facts.home, "remote --verbose")?.matchAll(/^(\S+)\t(.*) \(push\)$/gm) ?? [];
        const urls = new Map(Array.from(remotes, ([, name = "", url = ""]) => [name, url]));
        const named = operands.length > 0 ? operands.map((name) => urls.get(name) ?? name) : [...urls.values()];
        return named.flatMap((url) => gitDirsAt(resolve(cwd, url.replace(/^file:\/\//, ""))));
      }),
  );
  return [...new Set(found)];
}
