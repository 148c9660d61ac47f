// The daemon's half of the token broker. Programs get placeholders, and the egress proxy asks here for the tokens.
import type { Policy } from "../../policy/policy.js";
import type { Broker, BrokerSite, CredentialOwner } from "../broker.js";
import { ownVariables } from "../own-variables.js";
import { FileCopies } from "./file-copies.js";
import { gitToken } from "./git/git-credentials.js";
import { gitSettingsOf } from "./git/git-settings.js";
import { SandboxSetup } from "./sandbox-setup.js";
import { TokenTable } from "./token-table.js";
import { TokenVariables } from "./token-variables.js";

/** At level high, a token that no rule can allow would only make requests fail that work without it. */
const usesFoundTokens = ({ level, rules }: Policy): boolean =>
  level !== "high" || rules.onAccess.credential.some(({ definition }) => definition.decision !== "deny");

export async function startTokenBroker(given: BrokerSite): Promise<Broker> {
  // Inheriting keeps the owner's getter for the current policy.
  const owner: CredentialOwner = Object.create(given.owner, { env: { value: ownVariables(given.owner) } });
  const site = { ...given, owner };
  const setup = new SandboxSetup(site);
  const variables = new TokenVariables(site);
  const copies = new FileCopies(site, variables, setup);
  const isFinding = usesFoundTokens(owner.policy);
  const [gitSettings] = await Promise.all([gitSettingsOf(given.owner), isFinding && copies.addAll()]);
  if (isFinding) {
    copies.addSettingVariables(given.owner.env);
    variables.addWellKnown();
  }
  const git = isFinding ? gitToken(site, gitSettings, setup) : undefined;
  const tokens = [...variables.tokens, ...copies.tokens, ...(git ? [git] : []), ...(site.agentTokens ?? [])];
  Object.assign(setup.env, variables.env);

  const trust =
    tokens.length > 0
      ? await (await import("./trust/sandbox-trust.js")).startTrust(site, setup, gitSettings)
      : undefined;
  const table = new TokenTable(site, tokens, copies.notices, trust);
  const { env, gitConfig, replaced, gaps } = setup;
  const isNeeded = tokens.length + copies.notices.length > 0;
  return {
    env,
    gitConfig,
    replaced,
    gaps,
    ...(isNeeded && { tokens: table, ports: table.ports }),
    close: () => undefined,
  };
}
