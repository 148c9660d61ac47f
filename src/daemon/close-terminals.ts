import type { Gateway } from "../gateway/gateway.js";
import type { ManagedTerminal } from "../gateway/registry/managed-terminal.js";
import type { PersonDirectory } from "../identity/person-directory.js";
import { tokenSubject } from "../identity/principal.js";

/** Those that are detached or in tmux too. What waits for a human in a terminal is withdrawn as that ends. */
export async function closeTerminals({ terminals }: Gateway, some: ManagedTerminal[], cause: string): Promise<void> {
  await Promise.allSettled(some.map((held) => terminals.close(held, cause)));
}

/** A damaged store lets no request in, and is no reason to end what runs. */
export function isTokenEnded(people: PersonDirectory, subject: string): boolean {
  try {
    return subject.startsWith(tokenSubject("")) && !people.findToken(subject);
  } catch {
    return false;
  }
}

/** It finds them by their principal, since a terminal in tmux outlives both its client and its daemon. */
export function closeTerminalsOfEndedTokens(gateway: Gateway, people: PersonDirectory): Promise<void> {
  const principals = new Set(gateway.terminals.all().map(({ principal }) => principal));
  const gone = [...principals].filter((principal) => isTokenEnded(people, principal));
  const terminals = gone.flatMap((principal) => gateway.terminals.ownedBy(principal));
  return closeTerminals(gateway, terminals, "its token has ended");
}
