// A rule's `host`, as it applies to where a program connects.
import { tryOrUndefined } from "../../common/errors.js";
import { alternativesOf, wordGlob } from "../../shell/word-glob.js";
import { memoize } from "../memoize.js";
import type { Destination } from "../request.js";
import { type Conditions, listOf } from "../rules/rule-schema.js";
import { hostMatcher, LOCALHOST, parseHostPattern } from "./host-pattern.js";

/** Other globs are never tried on a resolved address, where `*db*` would match 2001:db8::1. */
const ADDRESS_GLOB = /:|^(?=.*\d)[\d.*?[\]!-]+$/;

export interface HostCondition {
  /** For the host that the program gave. */
  matches(destination: Destination): boolean;
  /** For what a name resolved to: an address, or `localhost`. */
  matchesResolved(destination: Destination): boolean;
  /** Whether `matchesResolved` can tell one address from another. */
  readonly isAboutAddresses: boolean;
}

/** Each entry counts as a glob and, if it is one, as a host pattern. */
export const hostConditionOf = memoize(({ host }: Conditions): HostCondition => {
  const globs = listOf(host).flatMap((glob) => alternativesOf(glob.toLowerCase()));
  const parsed = globs.map((glob) => tryOrUndefined(() => parseHostPattern(glob)));
  const isListed = hostMatcher(globs.filter((_, at) => parsed[at]));
  const addressGlobs = globs.filter((glob, at) => !parsed[at] && ADDRESS_GLOB.test(glob));
  const [anyGlob, addressGlob] = [wordGlob(globs), wordGlob(addressGlobs)];
  const matches = (destination: Destination): boolean =>
    isListed(destination) ||
    anyGlob.test(destination.host) ||
    (destination.host === LOCALHOST && addressGlob.test("127.0.0.1"));
  return {
    matches,
    matchesResolved: (destination) =>
      destination.host === LOCALHOST
        ? matches(destination)
        : isListed(destination) || addressGlob.test(destination.host),
    isAboutAddresses: addressGlobs.length > 0 || parsed.some((one) => one?.range || one?.host === LOCALHOST),
  };
});
