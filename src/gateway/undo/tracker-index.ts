import { z } from "zod";
import type { UndoIndex, UndoOutage } from "../../approval/loss/undo-index.js";
import { waitAtMost } from "../../common/timers.js";
import type { SurveyBatch, SurveyRequest } from "../../undo/survey/survey-batch.js";
import type { ChangeTrackers } from "./change-trackers.js";
import type { TrackerUser } from "./tracker-settings.js";
import type { WorkspaceChanges } from "./workspace-changes.js";

/** After this, the daemon counts by itself. Catching up does not use a count's own time. */
const MAX_WAIT_MS = { catchUp: 3000, batch: 1000 };

const [number, text] = [z.number(), z.string()];
const batchSchema = z.object({
  files: z.array(z.tuple([text, text, number, number, number, number, number, text.nullable(), text.nullable()])),
  hasDoubt: z.boolean(),
  isDone: z.boolean(),
});

/** The trackers with an overdue answer. Until it comes, no other count waits for them or adds to their queue. */
const overdue = new WeakSet<WorkspaceChanges>();

async function answerOf<T>(changes: WorkspaceChanges, ms: number, ask: () => Promise<T>): Promise<T | "busy"> {
  if (overdue.has(changes)) return "busy";
  let answer: { readonly value: T } | undefined;
  const asked = ask().then((value) => {
    answer = { value };
    overdue.delete(changes);
  });
  await waitAtMost(ms, asked);
  if (!answer) overdue.add(changes);
  return answer ? answer.value : "busy";
}

/** The tracker of a user's workspace, for loss counts. It is looked up for each call, since the policy may change. */
export class TrackerIndex implements UndoIndex {
  constructor(
    private readonly trackers: Pick<ChangeTrackers, "of">,
    private readonly user: TrackerUser,
  ) {}

  get mayList(): boolean {
    return !this.user.account;
  }

  async catchUp(): Promise<void> {
    const changes = this.trackers.of(this.user);
    if (changes) await answerOf(changes, MAX_WAIT_MS.catchUp, async () => changes.catchUp());
  }

  async survey(request: SurveyRequest): Promise<SurveyBatch | UndoOutage> {
    const changes = this.trackers.of(this.user);
    if (!changes) return "off";
    return answerOf(changes, MAX_WAIT_MS.batch, async (): Promise<SurveyBatch | UndoOutage> => {
      const batch = await changes.request("survey", request).catch(() => undefined);
      // It was started again in the middle of the walk.
      if (batch === null) return "busy";
      return batch && (this.mayList || batchSchema.safeParse(batch).success) ? batch : "failed";
    });
  }
}

/** For a server behind a URL, whose paths may be those of any machine. */
export const REMOTE_INDEX: UndoIndex = {
  mayList: false,
  catchUp: async () => undefined,
  survey: async () => "remote",
};
