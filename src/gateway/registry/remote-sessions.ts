import { advice, NAME } from "../../common/advice.js";
import { sha256 } from "../../common/digests.js";
import { GateError } from "../../common/errors.js";
import type { ManagedTerminal } from "./managed-terminal.js";

/** Several agents may use one account on a host, and each is shown only its own tmux sessions. */
export const sessionSuffixOf = (principal: string): string => `_${sha256(principal).slice(0, 8)}`;

export const remoteSessionOf = (principal: string, name: string): string => name + sessionSuffixOf(principal);

/** A persistent terminal is found by its session's name, so the session is renamed before `claim` changes the owner. */
export async function transferRemoteSession(
  managed: ManagedTerminal,
  principal: string,
  claim: () => void,
): Promise<void> {
  const { pane } = managed.terminal;
  if (!pane?.rename || principal === managed.principal) return claim();
  if (!(await pane.rename(remoteSessionOf(principal, managed.name)))) {
    throw new GateError("unavailable", {
      what: "Nothing changed.",
      why: `Its session on the host could not be made yours: its connection is down, or you have one named "${managed.name}" there.`,
      next: advice`Close yours, which ${NAME.list} with that host shows, or try again.`,
    });
  }
  try {
    claim();
  } catch (error) {
    await pane.rename(remoteSessionOf(managed.principal, managed.name));
    throw error;
  }
}
