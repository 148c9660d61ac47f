// `ptygate setup` turns a client's own shell off, for a server that cannot reach the daemon from inside a sandbox.
import { join } from "node:path";
import { GateError } from "../../../common/errors.js";
import { setAt } from "../../../common/tree-paths.js";
import { readTextOrEmpty } from "../../../sandbox/disk.js";
import type { AgentProfile } from "./profile-schema.js";
import type { ProfileSite } from "./profile-site.js";
import type { SettingsFiles } from "./settings-files.js";

/** Takes the server out of the copies, and returns the arguments that turn the shell on. A project's files have no copy. */
export function undoSetup({ cwd }: ProfileSite, { setup, title }: AgentProfile, files: SettingsFiles): string[] {
  const { server, args = [], project_files = [], marks = [], client } = setup;
  const isMarked = (text: string): boolean => marks.every((mark) => text.includes(mark));
  const marked = project_files.find((name) => isMarked(readTextOrEmpty(join(cwd, name))));
  if (marked) {
    throw new GateError("invalid", {
      what: "Nothing was started.",
      why: `\`ptygate setup\` has turned off the shell of ${title} in ${marked}, and a wrapped agent has no other.`,
      next: `Run \`ptygate setup ${client} --remove\` here first, or start it without \`ptygate wrap\`.`,
    });
  }
  const entries = server.flatMap((reference) => files.find(reference));
  for (const { file, path } of entries) setAt(file.tree, path, undefined);
  return entries.length > 0 ? args : [];
}
