// What the gateway stores with a local tmux terminal, for the next daemon.
import { z } from "zod";
import type { PolicyInputs } from "../policy/load.js";
import type { Terms } from "../policy/strictness.js";
import type { Confinement } from "../sandbox/confinement.js";
import { Zones } from "../sandbox/zones.js";
import type { Client } from "./client.js";
import type { Setting } from "./confiner.js";
import type { HeldTerminal } from "./held-terminal.js";
import { holderSchema } from "./holder.js";
import { traitsSchema } from "./traits.js";

const KEPT_FORMAT = 1;

type StoredSetting = Omit<Setting, "confinement"> & {
  readonly confinement?: Omit<Confinement, "zones"> & { readonly zones: ReturnType<Zones["all"]> };
};

/** Only a daemon writes these, so their insides are taken as they were put. */
const whole = <T>(): z.ZodType<T> => z.custom<T>((value) => typeof value === "object" && value !== null);
const owner = z.object({ principal: z.string(), person: z.string().optional(), inputs: whole<PolicyInputs>() });

export const aboutSchema = z.object({
  version: z.literal(KEPT_FORMAT),
  id: z.string(),
  name: z.string(),
  project: z.string().optional(),
  createdAt: z.number(),
  opener: owner,
  terms: whole<Terms>(),
  setting: whole<StoredSetting>(),
  command: z.string().optional(),
  traits: traitsSchema.optional(),
  basis: z.object({ call: z.string(), tool: z.string() }),
});

/** The part that changes. */
export const holdingSchema = z.object({
  owner,
  holder: holderSchema,
  secrets: z.array(z.string()),
  label: z.string().optional(),
});

export type About = z.infer<typeof aboutSchema>;
export type Owner = z.infer<typeof owner>;

const ownerOf = ({ principal, person, inputs }: Client): Owner => ({ principal, person, inputs });

export function aboutOf(
  client: Client,
  { isGated, confinement, placement }: Setting,
  rest: Pick<About, "id" | "name" | "project" | "createdAt" | "command" | "basis" | "traits">,
): About {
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
  return { version: KEPT_FORMAT, ...rest, opener: ownerOf(client), terms: { hash, level, settings, paths }, setting };
}

export const settingIn = ({ setting: { confinement, ...rest } }: About): Setting => ({
  ...rest,
  confinement: confinement && { ...confinement, zones: new Zones(confinement.zones) },
});

export function keepHolding({ terminal, owner: client, holder, secrets, traits }: HeldTerminal): void {
  terminal.pane?.keep("holder", { owner: ownerOf(client), holder: holder.state, secrets, label: traits.label });
}

/** It is masked everywhere from now on, and by a later daemon that takes the terminal up. */
export function keepSecret(held: HeldTerminal, value: string): void {
  held.owner.typedSecrets.add(value);
  if (!held.secrets.includes(value)) held.secrets.push(value);
  keepHolding(held);
}
