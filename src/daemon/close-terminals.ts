import type { Gateway } from "../gateway/gateway.js";
import type { ManagedTerminal } from "../gateway/registry/managed-terminal.js";
import type { PersonDirectory } from "../identity/person-directory.js";
import { tokenSubject } from "../identity/principal.js";

/** Also closes detached and tmux terminals. A terminal's pending requests are withdrawn when it closes. */
export async function closeTerminals({ terminals }: Gateway, toClose: ManagedTerminal[], cause: string): Promise<void> {
  await Promise.allSettled(toClose.map((managed) => terminals.close(managed, cause)));
}

/** False when the token store is damaged: that already refuses all requests, and is no reason to end running work. */
export function isTokenEnded(people: PersonDirectory, subject: string): boolean {
  try {
    return subject.startsWith(tokenSubject("")) && !people.findToken(subject);
  } catch {
    return false;
  }
}

/** Finds the terminals by principal, since a tmux terminal outlives both its client and its daemon. */
export function closeTerminalsOfEndedTokens(gateway: Gateway, people: PersonDirectory): Promise<void> {
  const principals = new Set(gateway.terminals.all().map(({ principal }) => principal));
  const ended = [...principals].filter((principal) => isTokenEnded(people, principal));
  const terminals = ended.flatMap((principal) => gateway.terminals.ownedBy(principal));
  return closeTerminals(gateway, terminals, "its token has ended");
}
