import type { Gateway } from "../gateway/gateway.js";

/** Those that are detached or in tmux too. What waits for a human in a terminal is withdrawn as that ends. */
export async function closeTerminalsOf({ terminals }: Gateway, principal: string, cause: string): Promise<void> {
  await Promise.allSettled(terminals.of(principal).map((held) => terminals.close(held, cause)));
}
