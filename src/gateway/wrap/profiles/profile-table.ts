import { basename } from "node:path";
import { GateError } from "../../../common/errors.js";
import { printable } from "../../../common/text/printable.js";
import { shippedDocument, shippedFilesIn } from "../../../policy/host/shipped-files.js";
import type { AgentProfile } from "./profile-schema.js";

/** Runs a known client as any other command. */
export const NO_PROFILE = "none";

let loaded: readonly AgentProfile[] | undefined;

/** Not validated here, like the other shipped files. A test does that. */
export function agentProfiles(): readonly AgentProfile[] {
  loaded ??= shippedFilesIn("policies/agents").map((file) => ({
    ...(shippedDocument(file).value as AgentProfile),
    name: basename(file, ".toml"),
  }));
  return loaded;
}

export function profileFor(program: string, chosen: string | undefined): AgentProfile | undefined {
  const profiles = agentProfiles();
  if (chosen === undefined) return profiles.find(({ programs }) => programs.includes(basename(program)));
  const profile = profiles.find(({ name }) => name === chosen);
  if (profile || chosen === NO_PROFILE) return profile;
  throw new GateError("invalid", {
    what: "Nothing was started.",
    why: `There is no profile "${printable(chosen)}".`,
    next: `Choose ${profiles.map(({ name }) => name).join(", ")} or ${NO_PROFILE}.`,
  });
}
