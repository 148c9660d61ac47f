// Starts a sandbox's brokers, and adds what they need to its launch.
import { dirname } from "node:path";
import type { Broker, BrokerSite, StartBroker } from "../../credentials/broker.js";
import { startGpgBroker } from "../../credentials/gpg/gpg-broker.js";
import { startSshBroker } from "../../credentials/ssh/ssh-broker.js";
import { startTokenBroker } from "../../credentials/tokens/token-broker.js";
import type { Confinement } from "../../sandbox/confinement.js";
import { isDirectory, realPathOf } from "../../sandbox/disk.js";
import { BROKER_PATH } from "../../sandbox/supervisor/broker-folder.js";
import type { ProgramSpec } from "../../sandbox/supervisor/launch-plan.js";
import { PathZones } from "../../sandbox/zones.js";

type Variables = ProgramSpec["env"];

const BROKERS: readonly StartBroker[] = [startSshBroker, startGpgBroker, startTokenBroker];

/** If one fails, those that started are closed. */
export async function startBrokers(site: BrokerSite): Promise<Broker[]> {
  const started: Broker[] = [];
  try {
    for (const start of BROKERS) started.push(await start(site));
    return started;
  } catch (error) {
    for (const broker of started) broker.close();
    throw error;
  }
}

/** The variables that the brokers set or remove, in a sandbox that would otherwise start with `env`. */
export function brokerVariables(brokers: readonly Broker[], env: Variables): Record<string, string | undefined> {
  const variables = Object.assign({}, ...brokers.map((broker) => broker.env));
  const folders = brokers.flatMap(({ programFolder }) => programFolder ?? []);
  if (folders.length > 0 && env.PATH) variables.PATH = [...folders, env.PATH].join(":");
  const settings = brokers.flatMap(({ gitConfig = [] }) => gitConfig);
  let count = Number(env.GIT_CONFIG_COUNT) || 0;
  for (const [key, value] of settings) {
    variables[`GIT_CONFIG_KEY_${count}`] = key;
    variables[`GIT_CONFIG_VALUE_${count}`] = value;
    variables.GIT_CONFIG_COUNT = `${++count}`;
  }
  return variables;
}

export const withVariables = (env: Variables, changes: Readonly<Record<string, string | undefined>>): Variables =>
  Object.fromEntries(
    Object.entries({ ...env, ...changes }).filter((entry): entry is [string, string] => entry[1] !== undefined),
  );

/** `folder` is the brokers' own. */
export function brokerZones(
  brokers: readonly Broker[],
  folder: string,
  { zones: given, sandbox }: Confinement,
): PathZones {
  const zones = new PathZones(given);
  const hasMounts = sandbox.kind === "bubblewrap";
  if (hasMounts) zones.set(BROKER_PATH, { access: "read", source: folder });
  else zones.set(folder, { access: "read" });
  for (const path of brokers.flatMap(({ readable = [] }) => readable)) zones.allowRead(path);
  const replacedPaths: string[] = [];
  for (const { path, source } of brokers.flatMap(({ replaced = [] }) => replaced)) {
    // A mount follows a symlink, unless a mask conceals the folder that has that symlink.
    const real = realPathOf(path);
    const target = ["read", "write"].includes(zones.nearest(dirname(path))[1].access) ? real : path;
    if (target && source && hasMounts) {
      zones.set(target, { access: "read", source });
      // The symlink now leads to the copy, so no pattern needs to hide it.
      if (target !== path && realPathOf(dirname(path)) === dirname(path)) zones.allowRead(path);
    } else if (real) zones.hide(real, isDirectory(real));
    if (real) replacedPaths.push(real);
  }
  zones.patterns = zones.patterns.with(replacedPaths);
  return zones;
}
