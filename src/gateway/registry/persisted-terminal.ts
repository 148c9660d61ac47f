// What the gateway stores with a local tmux terminal, for the next daemon. Member names are a stored format:
// `terms` is the policy, `setting` the execution profile, `traits` the open options, and `holder` the keyboard state.
import { z } from "zod";
import type { PolicyInputs } from "../../policy/load/sources.js";
import type { TerminalPolicy } from "../../policy/strictness.js";
import type { Confinement } from "../../sandbox/confinement.js";
import { HiddenPatterns } from "../../sandbox/hidden-patterns.js";
import { PathZones } from "../../sandbox/zones.js";
import type { Client } from "../client.js";
import type { ExecutionProfile } from "../elevation/confiner.js";
import { keyboardStateSchema } from "./keyboard-owner.js";
import { openOptionsSchema } from "./open-options.js";

const FORMAT_VERSION = 1;

type StoredProfile = Omit<ExecutionProfile, "confinement"> & {
  readonly confinement?: Omit<Confinement, "zones"> & {
    readonly zones: ReturnType<PathZones["all"]>;
    readonly patterns?: HiddenPatterns["stored"];
  };
};

/** Only a daemon writes these objects, so their members are not validated. */
const opaqueObject = <T>(): z.ZodType<T> => z.custom<T>((value) => typeof value === "object" && value !== null);
const clientSchema = z.object({
  principal: z.string(),
  person: z.string().optional(),
  inputs: opaqueObject<PolicyInputs>(),
});

export const persistedTerminalSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  id: z.string(),
  name: z.string(),
  project: z.string().optional(),
  createdAt: z.number(),
  opener: clientSchema,
  terms: opaqueObject<TerminalPolicy>(),
  setting: opaqueObject<StoredProfile>(),
  command: z.string().optional(),
  traits: openOptionsSchema.optional(),
  basis: z.object({ call: z.string(), tool: z.string() }),
});

/** The part that changes after the terminal has opened. */
export const persistedOwnershipSchema = z.object({
  owner: clientSchema,
  holder: keyboardStateSchema,
  secrets: z.array(z.string()),
  label: z.string().optional(),
});

export type PersistedTerminal = z.infer<typeof persistedTerminalSchema>;
export type PersistedOwnership = z.infer<typeof persistedOwnershipSchema>;
export type PersistedClient = z.infer<typeof clientSchema>;

export const persistedClientOf = ({ principal, person, inputs }: Client): PersistedClient => ({
  principal,
  person,
  inputs,
});

export function persistedTerminalOf(
  client: Client,
  { isGated, confinement, placement }: ExecutionProfile,
  rest: Pick<PersistedTerminal, "id" | "name" | "project" | "createdAt" | "command" | "basis" | "traits">,
): PersistedTerminal {
  const { hash, level, paths, network, settings: all } = client.policy;
  // Only these settings: a service's policy may contain credentials, and its users can read their tmux options.
  const limits = { processes: all.limits.processes, memory_mb: all.limits.memory_mb };
  const audit = { recordings: all.audit.recordings, recording_max_bytes: all.audit.recording_max_bytes };
  const settings = { env: all.env, terminal: all.terminal, sandbox: all.sandbox, limits, audit };
  const terms = { hash, level, settings, paths, network: { allowsAll: network.allowsAll } };
  const storedConfinement = confinement && {
    ...confinement,
    zones: confinement.zones.all(),
    patterns: confinement.zones.patterns.stored,
  };
  const setting = { isGated, placement, confinement: storedConfinement };
  return { version: FORMAT_VERSION, ...rest, opener: persistedClientOf(client), terms, setting };
}

export const restoreProfile = ({ setting: { confinement, ...rest } }: PersistedTerminal): ExecutionProfile => ({
  ...rest,
  confinement: confinement && {
    ...confinement,
    zones: new PathZones(confinement.zones, new HiddenPatterns(confinement.patterns)),
  },
});
