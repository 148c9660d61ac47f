// The daemon runs git outside the sandbox, in repositories whose configuration the agent can write.
import { SYSTEM_PATH } from "../locations.js";

/** With these, reading a tree or the index runs nothing. `status` and `diff` still would, through filters. */
export const GIT_OPTIONS: readonly string[] = ["-c", "core.fsmonitor=false", "--no-pager"];

/** No lazy fetch. PATH is fixed, because a manually started daemon's PATH may include the workspace. */
export const GIT_VARIABLES: Readonly<Record<string, string>> = {
  PATH: SYSTEM_PATH,
  GIT_ALLOW_PROTOCOL: "none",
  GIT_NO_LAZY_FETCH: "1",
};
