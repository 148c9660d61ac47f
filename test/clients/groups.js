import { setupChecks } from "./setup-checks.js";

/** Each is given a client's name and `{ check, user }`. */
export const GROUPS = { setup: setupChecks };
