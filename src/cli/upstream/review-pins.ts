import { isDeepStrictEqual } from "node:util";
import { displayText } from "../../approval/display/describe.js";
import { digestOf } from "../../common/digests.js";
import { GateError } from "../../common/errors.js";
import { locationsOf } from "../../common/locations.js";
import { print, printFailure, printJson, printLines } from "../../common/output.js";
import { isTable } from "../../common/plain-object.js";
import { plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { tryConnectService } from "../../daemon/sockets/unix-socket.js";
import { loadPolicy } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { shellTextOf } from "../../shell/shell-text.js";
import { type ToolChange, ToolPins, type UpstreamReview } from "../../upstream/pins.js";
import { assertHuman, callDaemon, startAndCallDaemon } from "../daemon/human-client.js";
import { isConfirmed } from "../keyboard.js";

/** The servers and their pins: the user's own, or the service's where one runs. */
interface PinReviews {
  readonly usesService: boolean;
  readonly reviews: readonly UpstreamReview[];
  readonly warnings: readonly string[];
  accept(review: UpstreamReview): Promise<unknown>;
}

export async function pinReviewsFor(inputs: PolicyInputs): Promise<PinReviews> {
  const service = await tryConnectService("human");
  if (service) {
    const accept: PinReviews["accept"] = async ({ name, changes }) =>
      startAndCallDaemon({ op: "pins", accept: { name, digest: digestOf(changes) } });
    return { usesService: true, reviews: await callDaemon(service, { op: "pins" }), warnings: [], accept };
  }
  const { upstreams, warnings, arguments: declared } = loadPolicy(inputs);
  const all = upstreams.map((upstream) => new ToolPins(locationsOf(inputs.env).state, upstream, inputs.workspace));
  const accept: PinReviews["accept"] = async ({ name, changes }) =>
    all.find(({ upstream }) => upstream.name === name)?.accept(changes.map(({ after }) => after));
  return { usesService: false, reviews: all.map((pins) => pins.review(declared)), warnings, accept };
}

export async function runList(inputs: PolicyInputs, { json }: { json?: boolean }): Promise<void> {
  const { reviews, warnings } = await pinReviewsFor(inputs);
  const rows = reviews.map(({ name, definition, changes, ...rest }) => ({
    name,
    ...definition,
    ...rest,
    withheld: changes.map(({ after }) => after.name),
  }));
  if (json) return printJson(rows);
  if (rows.length === 0) print("The policy has no upstream server. `ptygate upstream import FILE` adds a client's.");
  for (const { name, command, args = [], url, source, state, fault, warning, tools, withheld } of rows) {
    printLines([
      `${name}  ${url ?? shellTextOf(command ? [command, ...args] : [])}  (${source})`,
      state === "unseen" ? "  No client has listed its tools yet." : `  ${plural(tools.length, "tool")}`,
      withheld.length > 0 && `  Withheld until \`ptygate upstream trust ${name}\`: ${withheld.join(", ")}`,
      fault && `  When last tried: ${fault}`,
      warning && `  Warning: ${warning}`,
    ]);
  }
  for (const warning of warnings) print(`warning: ${warning}`);
}

/** One line for each removed or added member, never truncated, since the harm may be at a description's very end. */
function differences(before: unknown, after: unknown, path: readonly string[]): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (isTable(before) && isTable(after)) {
    const own = (table: Record<string, unknown>, key: string): unknown =>
      Object.hasOwn(table, key) ? table[key] : undefined;
    const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])];
    return keys.flatMap((key) => differences(own(before, key), own(after, key), [...path, key]));
  }
  const line = (sign: string, value: unknown): string[] =>
    value === undefined ? [] : [`  ${sign} ${path.join(".")}: ${JSON.stringify(value)}`];
  return [...line("-", before), ...line("+", after)];
}

function printChange({ before, after }: ToolChange): void {
  const lines = differences(before ?? { name: after.name }, after, []);
  // A long run of spaces could push the rest out of sight.
  for (const line of [`${before ? "Changed" : "New"}: ${after.name}`, ...lines]) print(displayText(line));
}

/** `assertHuman` keeps agents out: a daemon refuses every descendant of its terminals and servers. */
export async function runUpstreamTrust(
  inputs: PolicyInputs,
  name: string,
  { json, yes }: { json?: boolean; yes?: boolean },
): Promise<void> {
  await assertHuman(inputs);
  const { reviews, accept } = await pinReviewsFor(inputs);
  const review = reviews.find((one) => one.name === name);
  if (!review) {
    throw new GateError("not_found", {
      what: `The policy has no upstream "${printable(name)}".`,
      next: "See `ptygate upstream list`, with the --workspace and --policy that the client has.",
    });
  }
  const { changes, state, fault } = review;
  if (state === "unreadable") throw new GateError("bad_config", { what: "Nothing was trusted.", next: fault ?? "" });
  if (!json && changes.length === 0) return print(`No tool of ${name} is withheld.`);
  if (!json) for (const change of changes) printChange(change);
  if (!yes && !json && !(await isConfirmed("Trust these?"))) return printFailure("Nothing was trusted.");
  // What was shown is what is pinned, so a change made while the human was reading stays withheld.
  if (changes.length > 0) await accept(review);
  if (json) printJson({ name, accepted: changes });
  else print(`Trusted ${plural(changes.length, "tool")} of ${name}.`);
}
