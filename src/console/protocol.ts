// The WebSocket messages between a signed-in page and the daemon. The page imports only types from here.
import { z } from "zod";
import { APPROVAL_SCOPES } from "../approval/approval-request.js";
import type { Grant } from "../approval/grants.js";
import { DECISIONS } from "../audit/query/filter.js";
import type { Problem } from "../common/problem.js";
import type { FreezeState } from "../gateway/freezer.js";
import type { OperatorListing } from "../gateway/human/viewer.js";
import type { Role } from "../identity/roles.js";
import type { AskCounts } from "./history/ask-counts.js";
import type { ChainReport } from "./history/chain-verifier.js";
import type { HistoryPage } from "./history/entries.js";
import type { RecordingPart } from "./history/recordings.js";
import type { ExplanationView, PolicyView } from "./policy-views.js";
import type { RequestEvent } from "./request-feed.js";
import type { Rights, WithRights } from "./rights.js";

const id = z.string().max(200);
const text = z.string().max(4096);

const query = z.object({
  text: text.optional(),
  principal: text.optional(),
  terminal: id.optional(),
  rule: text.optional(),
  decision: z.enum(DECISIONS).optional(),
  since: z.number().optional(),
  until: z.number().optional(),
  limit: z.int().min(1).max(500).optional(),
  cursor: z.string().optional(),
});

export const callSchema = z.discriminatedUnion("op", [
  z.object({
    op: z.literal("answer"),
    id,
    decision: z.enum(["approve", "deny"]),
    scope: z.enum(APPROVAL_SCOPES).optional(),
    note: text.optional(),
    /** The `loss_serial` of the card. */
    seen: z.int().optional(),
  }),
  z.object({ op: z.literal("secret"), id, value: text }),
  z.object({ op: z.enum(["revoke", "kill", "recordings"]), id }),
  z.object({ op: z.literal("watch"), id, watch: z.int() }),
  z.object({ op: z.literal("drawn"), watch: z.int(), bytes: z.int().min(0) }),
  z.object({ op: z.literal("type"), watch: z.int(), keys: z.string() }),
  z.object({ op: z.enum(["take", "give-back", "unwatch"]), watch: z.int() }),
  z.object({ op: z.literal("history"), query }),
  z.object({ op: z.literal("verify"), again: z.boolean() }),
  z.object({ op: z.literal("recording"), file: id, offset: z.int().min(0) }),
  z.object({ op: z.literal("explain"), policy: id, command: z.string() }),
  z.object({ op: z.literal("freeze"), note: z.string().max(500).optional() }),
  z.object({ op: z.enum(["policies", "grants", "asks", "thaw"]) }),
  z.object({ op: z.literal("sign-out") }),
]);

export type ConsoleCall = z.infer<typeof callSchema>;
export type HistoryQuery = z.infer<typeof query>;

interface Replies {
  /** `still_waits` is true when the request's quorum needs more approvals. */
  answer: { readonly still_waits: boolean; readonly dialog_open: boolean };
  history: HistoryPage;
  verify: ChainReport;
  recordings: string[];
  recording: RecordingPart;
  policies: PolicyView[];
  explain: ExplanationView;
  grants: WithRights<Grant>[];
  asks: AskCounts;
}

export type ReplyTo<Op extends ConsoleCall["op"]> = Op extends keyof Replies ? Replies[Op] : unknown;

/** `n` is the number that the page gave its call. */
export interface Reply {
  readonly n: number;
  readonly value?: unknown;
  readonly error?: string;
}

export interface PageWelcome {
  readonly event: "welcome";
  readonly version: string;
  readonly user: string;
  readonly roles: readonly Role[];
  /** The user's rights over all agents. */
  readonly rights: Rights;
  /** The daemon's clock. */
  readonly now: number;
  readonly token: string;
  readonly pageKey?: string;
}

/** A terminal's output follows its `screen` as binary messages. */
export type WatchEvent = { readonly watch: number } & (
  | { readonly event: "screen"; readonly drawing: string; readonly cols: number; readonly rows: number }
  | { readonly event: "listing"; readonly listing: OperatorListing }
  | { readonly event: "notice"; readonly text: string }
);

export type ShownTerminal = WithRights<OperatorListing>;

export type PageEvent =
  | PageWelcome
  | WatchEvent
  | RequestEvent
  | { readonly event: "terminals"; readonly terminals: readonly ShownTerminal[] }
  | { readonly event: "problems"; readonly problems: readonly Problem[] }
  | { readonly event: "frozen"; readonly frozen?: FreezeState };
