// Where ~/.ssh/config is hidden, as at level high, the sandbox learns only of the hosts that a rule lets it log in to.
import type { BrokerSite } from "../broker.js";
import { hasRuleFor } from "../keys/credential-rules.js";
import { isReadableInside } from "../keys/user-files.js";
import { aliasesOf, destinationOf } from "./login-target.js";
import { type Directive, parseSshConfig, quoteArgument, type SshConfig, settingsFor, valuesOf } from "./ssh-config.js";

/** Host keys are left out: the broker itself checks them against the user's known_hosts. */
const SHOWN_KEYWORDS = ["hostname", "port", "user", "proxyjump", "identityfile", "identitiesonly", "certificatefile"];

export function shownConfig(site: BrokerSite, config: SshConfig): SshConfig {
  const { user, system } = config;
  if (!user?.directives || isReadableInside(site, user.path)) return config;
  const own = { user, all: [] };
  const block = (pattern: string): Directive[] => [
    ...parseSshConfig(`Host ${quoteArgument(pattern)}`),
    ...settingsFor(own, pattern).directives.filter(({ keyword }) => SHOWN_KEYWORDS.includes(keyword)),
  ];
  const isShown = (name: string): boolean => hasRuleFor(site.owner.policy, "ssh", destinationOf(config, name));
  // ssh takes the first value, so the patterns come after the names, and `*` last.
  const patterns = valuesOf(config, "host").filter((one) => one !== "*" && /^[^!]*[*?]/.test(one));
  const directives = [...[...aliasesOf(config), ...new Set(patterns)].filter(isShown), "*"].flatMap(block);
  return { user: { path: user.path, directives }, system, all: directives };
}
