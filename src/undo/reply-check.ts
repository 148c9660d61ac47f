import { z } from "zod";
import type { ChangeOrigin, TrackerReply, TrackerRequest } from "./protocol.js";

/** More than can be active or unfinished at once. */
const MAX_ORIGINS = 2000;

const changedPaths = z.array(
  z.strictObject({
    path: z.string(),
    change: z.enum(["created", "modified", "deleted"]),
    unsaved: z.string().optional(),
  }),
);
const origin = z.object({ id: z.string() });

/** What the daemon uses with no caller to catch an error, or writes to the audit log. */
const replySchema = z.object({
  recorded: z.array(
    z.object({
      origin,
      files: changedPaths,
      omitted: z.int(),
      overlaps: z.array(z.string()),
      overwritten: z.array(z.string()),
      unsaved: changedPaths,
    }),
  ),
  state: z.object({ bytes: z.number(), problem: z.string().optional() }),
  autorun: z
    .object({
      origin: origin.optional(),
      withheld: z.array(z.object({ path: z.string(), by: z.string(), diff: z.string().optional() })),
      problems: z.array(z.string()),
    })
    .optional(),
});

/**
 * On a service a tracker runs as its user, who can make it say anything. So it may name only the commands that it was
 * told about, and the audit log gets the daemon's own description of them.
 */
export class ReplyCheck {
  /** The least recently sent first. */
  readonly #origins = new Map<string, ChangeOrigin>();

  note({ suspects, suspicion, args }: Omit<TrackerRequest, "events">): void {
    const own = args && "origin" in args ? args.origin : undefined;
    for (const sent of [...suspects.map((suspect) => suspect.origin), suspicion?.origin, own]) {
      if (!sent) continue;
      this.#origins.delete(sent.id);
      this.#origins.set(sent.id, sent);
    }
    for (const id of this.#origins.keys()) {
      if (this.#origins.size <= MAX_ORIGINS) break;
      this.#origins.delete(id);
    }
  }

  /** Throws if it is malformed, or names another command. */
  checked(reply: TrackerReply): TrackerReply {
    replySchema.parse(reply);
    const { recorded, autorun } = reply;
    return {
      ...reply,
      recorded: recorded.map((change) => ({ ...change, origin: this.#sent(change.origin) })),
      autorun: autorun && { ...autorun, origin: autorun.origin && this.#sent(autorun.origin) },
    };
  }

  #sent({ id }: ChangeOrigin): ChangeOrigin {
    const sent = this.#origins.get(id);
    if (!sent) throw new Error("it named a command that it was not told about");
    return sent;
  }
}
