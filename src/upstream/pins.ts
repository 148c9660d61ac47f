import { statSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { digestOf } from "../common/digests.js";
import { messageOf, tryOrUndefined } from "../common/errors.js";
import { StoredJson } from "../common/fs/stored-json.js";
import { runAsRoot } from "../common/impersonation.js";
import { joinSentences } from "../common/text/format.js";
import type { ArgumentDeclaration, Upstream } from "../policy/upstream/upstream-schema.js";
import { maskedDefinition } from "../policy/upstream/upstream-secrets.js";
import { unmatchedArgumentWarnings } from "./unmatched-arguments.js";

const pinsSchema = z.object({ tools: z.array(z.looseObject({ name: z.string() })) });
const offerSchema = pinsSchema.extend({
  withheld: z.array(z.string()),
  fault: z.string().optional(),
  warning: z.string().optional(),
});
const pinsJson = new StoredJson({ version: 1, schema: pinsSchema, indent: 2 });
const offerJson = new StoredJson({ version: 1, schema: offerSchema, indent: 2 });

type PinnedTool = z.infer<typeof pinsSchema>["tools"][number];
/** What a daemon last saw of a server. */
export type Offer = z.infer<typeof offerSchema>;

export interface ToolChange {
  /** Absent for a tool that is new. */
  readonly before?: PinnedTool;
  readonly after: PinnedTool;
}

/** What a human is shown of a server. */
export interface UpstreamReview extends Pick<Upstream, "name" | "source"> {
  /** Without its credentials. */
  readonly definition: Upstream["definition"];
  readonly state: "unseen" | "seen" | "failed" | "unreadable";
  readonly fault?: string;
  readonly warning?: string;
  /** The tools that match their pins. */
  readonly tools: readonly string[];
  readonly changes: readonly ToolChange[];
}

/** The tools that a server may offer. A human changes one file and the daemon the other, so neither undoes the other. */
export class ToolPins {
  readonly file: string;
  readonly #offerFile: string;

  constructor(
    state: string,
    readonly upstream: Upstream,
    workspace: string,
  ) {
    const { name, isFromProject } = upstream;
    const stem = join(state, "upstreams", isFromProject ? `${name}.${digestOf(workspace).slice(0, 32)}` : name);
    this.file = `${stem}.pins.json`;
    this.#offerFile = `${stem}.offer.json`;
  }

  /** Undefined until the server has first listed its tools. */
  pinned(): PinnedTool[] | undefined {
    const what = `The pinned tools in ${this.file} cannot be read.`;
    const next = "Restore it, or delete it to accept the tools as they next appear.";
    return pinsJson.read(this.file, { what, next })?.tools;
  }

  /** Changes whenever the pins file does. */
  stamp(): string | undefined {
    const stats = runAsRoot(() => tryOrUndefined(() => statSync(this.file)));
    return stats && `${stats.ino} ${stats.ctimeMs} ${stats.size}`;
  }

  /** A tool that is absent at present keeps its pin. */
  accept(tools: readonly PinnedTool[]): void {
    const all = new Map([...(this.pinned() ?? []), ...tools].map((tool) => [tool.name, tool]));
    pinsJson.write(this.file, { tools: [...all.values()] });
  }

  /** The offer only informs people, so a damaged file counts as absent. */
  offer(): Offer | undefined {
    return offerJson.tryRead(this.#offerFile);
  }

  review(declared: readonly ArgumentDeclaration[] = []): UpstreamReview {
    const { name, source } = this.upstream;
    const server = { name, source, definition: maskedDefinition(this.upstream.definition) };
    try {
      return { ...server, ...this.#compared(declared) };
    } catch (error) {
      return { ...server, state: "unreadable", fault: messageOf(error), tools: [], changes: [] };
    }
  }

  #compared(declared: readonly ArgumentDeclaration[]): Omit<UpstreamReview, "name" | "source" | "definition"> {
    const [pinned, offer] = [this.pinned(), this.offer()];
    const changes = pinned ? changesBetween(pinned, offer?.tools ?? []) : [];
    const changed = new Set(changes.map(({ after }) => after.name));
    const tools = (offer?.tools ?? []).map(({ name }) => name).filter((name) => !changed.has(name));
    const state = !offer ? "unseen" : offer.fault ? "failed" : "seen";
    const unmatched = unmatchedArgumentWarnings(this.upstream.name, offer?.tools ?? [], declared);
    return { state, fault: offer?.fault, warning: joinSentences(offer?.warning, ...unmatched), tools, changes };
  }

  saveOffer(offer: Offer): void {
    if (!isDeepStrictEqual(asStored(offer), this.offer())) offerJson.write(this.#offerFile, offer);
  }
}

const asStored = <Value>(value: Value): Value => JSON.parse(JSON.stringify(value));

/** The whole definition counts: a model reads titles too, and a dropped annotation could avoid an approval. */
export function changesBetween(pinned: readonly PinnedTool[], offered: readonly PinnedTool[]): ToolChange[] {
  const known = new Map(pinned.map((tool) => [tool.name, tool]));
  return asStored(offered)
    .map((after) => ({ before: known.get(after.name), after }))
    .filter(({ before, after }) => !isDeepStrictEqual(before, after));
}
