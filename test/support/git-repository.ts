import { execFileSync } from "node:child_process";
import { scratchFolder, writeFiles } from "./scratch.js";

const IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];

/** A throwaway repository with `files` committed. `git` returns one character for each byte of output. */
export function committedRepository(files, ...initOptions) {
  const root = scratchFolder();
  const options = { cwd: root, env: { PATH: process.env.PATH }, encoding: "latin1", stdio: "pipe" };
  const git = (...args) => execFileSync("git", [...IDENTITY, ...args], options);
  writeFiles(root, files);
  git("init", "-q", ...initOptions);
  git("add", "-A");
  git("commit", "-qm", "Start", "--allow-empty");
  return { root, git };
}
