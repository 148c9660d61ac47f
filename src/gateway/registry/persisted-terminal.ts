// What the gateway stores with a local tmux terminal, for the next daemon.
import { z } from "zod";
import type { PolicyInputs } from "../../policy/load/load-policy.js";
import type { TerminalPolicy } from "../../policy/strictness.js";
import type { Confinement } from "../../sandbox/confinement.js";
import { PathZones } from "../../sandbox/zones.js";
import type { Client } from "../client.js";
import type { ExecutionProfile } from "../elevation/confiner.js";
import { keyboardStateSchema } from "./keyboard-owner.js";
import { openOptionsSchema } from "./open-options.js";

const FORMAT_VERSION = 1;

type StoredSetting = Omit<ExecutionProfile, "confinement"> & {
  readonly confinement?: Omit<Confinement, "zones"> & { readonly zones: ReturnType<PathZones["all"]> };
};

/** Only a daemon writes these, so their insides are taken as they were put. */
const opaqueObject = <T>(): z.ZodType<T> => z.custom<T>((value) => typeof value === "object" && value !== null);
const owner = z.object({ principal: z.string(), person: z.string().optional(), inputs: opaqueObject<PolicyInputs>() });

export const persistedTerminalSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  id: z.string(),
  name: z.string(),
  project: z.string().optional(),
  createdAt: z.number(),
  opener: owner,
  terms: opaqueObject<TerminalPolicy>(),
  setting: opaqueObject<StoredSetting>(),
  command: z.string().optional(),
  traits: openOptionsSchema.optional(),
  basis: z.object({ call: z.string(), tool: z.string() }),
});

/** The part that changes. */
export const persistedOwnershipSchema = z.object({
  owner,
  holder: keyboardStateSchema,
  secrets: z.array(z.string()),
  label: z.string().optional(),
});

export type PersistedTerminal = z.infer<typeof persistedTerminalSchema>;
export type PersistedOwnership = z.infer<typeof persistedOwnershipSchema>;
export type PersistedClient = z.infer<typeof owner>;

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
  const { hash, level, paths } = client.policy;
  // Not the rest: a service's policy may hold credentials, and its users can read what is in their tmux.
  const { env, terminal, sandbox, limits, audit } = client.policy.settings;
  const { recordings, recording_max_bytes } = audit;
  const { processes, memory_mb } = limits;
  const settings = {
    env,
    terminal,
    sandbox,
    limits: { processes, memory_mb },
    audit: { recordings, recording_max_bytes },
  };
  const setting = {
    isGated,
    placement,
    confinement: confinement && { ...confinement, zones: confinement.zones.all() },
  };
  return {
    version: FORMAT_VERSION,
    ...rest,
    opener: persistedClientOf(client),
    terms: { hash, level, settings, paths },
    setting,
  };
}

export const restoreProfile = ({ setting: { confinement, ...rest } }: PersistedTerminal): ExecutionProfile => ({
  ...rest,
  confinement: confinement && { ...confinement, zones: new PathZones(confinement.zones) },
});
