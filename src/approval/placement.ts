/** `tcp` is the part of the network gate that works without a network namespace: UDP, and so DNS, can still leave. */
export type EnforcementStage = "text" | "exec" | "sandbox" | "network" | "tcp";

/** Where an action runs once it is approved. Grants store its digest, so rewording any of its texts voids them. */
export interface Placement {
  /** `setuid` is outside both the sandbox and the exec gate. For `upstream`, `extras` is the server's name. */
  readonly kind: "in_place" | "widened" | "unconfined" | "setuid" | "upstream";
  readonly enforcement: readonly EnforcementStage[];
  /** Describes its access beyond the terminal's own or, for `in_place`, access that it may need and lacks. */
  readonly extras: readonly string[];
  /** What it inherits that the agent could have set up: variables, programs, git hooks and git settings. */
  readonly prepared: readonly string[];
}

export function describePlacement({ kind, enforcement, extras }: Placement): string {
  // The gaps of a sandbox are whole sentences.
  const list = extras.map((extra) => extra.replace(/^([A-Z]\w* .*)\.$/s, "$1")).join("; ");
  const sandbox = enforcement.includes("sandbox");
  const also = list && ` It also gets: ${list}.`;
  if (kind === "upstream")
    return `in the MCP server "${list}", which is in ${sandbox ? "a" : "no"} sandbox of ptygate's.`;
  if (kind === "in_place") {
    if (!sandbox) return "with your own rights, in no sandbox.";
    return `in the terminal's sandbox.${list && ` It may fail there, since it lacks: ${list}.`}`;
  }
  const where = {
    setuid: "outside the sandbox and the exec gate: nothing that it starts is judged or recorded.",
    unconfined: "outside the sandbox, with your own rights. The exec gate stays.",
    widened: sandbox ? "in a fresh sandbox." : "with your own rights, in no sandbox.",
  }[kind];
  return `${where}${also} The agent can type to it until it ends.`;
}
