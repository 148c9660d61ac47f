import type { Remote } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import type { Client } from "../client.js";
import type { DecisionBasis } from "../pipeline/plan.js";

const isUnlistedRemote = ({ id }: Match): boolean => id === "judge.unlisted-host" || id === "judge.unlisted-device";

/** The key includes the ssh_config, since another one can give the same name to a different host. */
const keyOf = ({ principal, policy }: Client, remote: Remote): string =>
  JSON.stringify([principal, policy.settings.ssh.config, remote]);

/** The hosts and devices that a human has approved for a principal. Each needs approval once per daemon. */
export class ApprovedRemotes {
  readonly #known = new Set<string>();

  covers(client: Client, remote: Remote, match: Match): boolean {
    return isUnlistedRemote(match) && this.#known.has(keyOf(client, remote));
  }

  /** A standing grant is not remembered, so that revoking it works. */
  remember(client: Client, remote: Remote, { approved, isGrant }: DecisionBasis): void {
    if (!isGrant && approved.some(isUnlistedRemote)) this.#known.add(keyOf(client, remote));
  }
}
