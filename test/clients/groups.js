import { screenChecks } from "./screen-checks.js";
import { setupChecks } from "./setup-checks.js";
import { wrapChecks } from "./wrap-checks.js";

/** Each is given a client's name and `{ check, user }`. */
export const GROUPS = { setup: setupChecks, wrap: wrapChecks, screen: screenChecks };
