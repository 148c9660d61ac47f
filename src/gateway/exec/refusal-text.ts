import { joinSentences } from "../../common/text/format.js";
import type { ExecRefusal } from "./exec-owner.js";

export const NO_WORKAROUND = "Do not try to reach the same effect another way.";

/** What was refused and why, with the human's note. `who` stands for the program. */
export function refusalText({ access, approval, why }: ExecRefusal, who: string): string | undefined {
  const note = approval?.answer?.note;
  const blocked = access ? `ptygate did not let ${who} ${access}.` : `ptygate blocked ${who} before it started.`;
  return joinSentences(blocked, why, note && `Their note: ${note}`);
}
