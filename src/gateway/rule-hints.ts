import { advice, type Message, NAME } from "../common/advice.js";
import type { Match } from "../policy/verdict.js";

/** The hints in `policies/` that name a core tool or key, by their exact text. */
const SHIPPED_HINTS = new Map(
  [
    advice`Close your own terminals with ${NAME.close}.`,
    advice`Use ${NAME.check} to learn what the policy says of a command.`,
    advice`Clear the line with ${NAME.ctrlC} and send the whole command as text.`,
  ].map((hint) => [String(hint), hint]),
);

/** A rule's hint for an agent. One that a user wrote is passed on as it is. */
export const hintOf = ({ hint }: Pick<Match, "hint">): Message | undefined => SHIPPED_HINTS.get(hint ?? "") ?? hint;
