import { expect, test } from "vitest";
import { filterEnvironment } from "../../src/policy/environment-filter.js";
import { LEVELS } from "../../src/policy/levels.js";
import { isAtLeastAsStrict } from "../../src/policy/strictness.js";
import { machine, USER } from "../support/policy-machine.js";

const policyAt = (level, text = "") => machine({ [USER]: text }, { level }).load();
const keeps = (policy, name) => name in filterEnvironment({ [name]: "x" }, policy.settings).kept;
const words = (text) => text.split(/\s+/);

test.each([
  ["high", words("PATH HOME LANG LC_ALL TERM TZ")],
  [
    "medium",
    words(`GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM KEYTIMEOUT SSH_AUTH_SOCK https_proxy NO_PROXY NODE_EXTRA_CA_CERTS
      GIT_CONFIG_KEY_0 GIT_CONFIG_COUNT PWD OLDPWD XAUTHORITY GIT_ASKPASS AWS_REGION NODE_PATH MAX_OUTPUT_TOKENS
      MONKEY COMPASS TIKTOKEN_CACHE_DIR`),
  ],
  [
    "low",
    words(`GITHUB_TOKEN TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID OPENAI_API_KEY PGPASSWORD MYSQL_PWD DB_PASS
      npm_config__authToken GOOGLE_APPLICATION_CREDENTIALS STRIPE_KEY DATABASE_URL SENTRY_DSN GH_PAT
      TF_TOKEN_app_terraform_io`),
  ],
])("these are kept up to level %s and no further", (last, names) => {
  for (const [rank, level] of LEVELS.entries()) {
    const policy = policyAt(level);
    expect(names.filter((name) => keeps(policy, name))).toEqual(rank <= LEVELS.indexOf(last) ? names : []);
  }
});

test("values are split between kept and dropped, and unset ones are in neither", () => {
  expect(filterEnvironment({ A: "", MY_TOKEN: "t", B: undefined }, policyAt("medium").settings)).toEqual({
    kept: { A: "" },
    dropped: { MY_TOKEN: "t" },
  });
});

test.each([
  ['drop = ["SSH_*"]', "SSH_AUTH_SOCK", false],
  ['keep = ["NPM_TOKEN"]', "NPM_TOKEN", true],
  ['drop = ["APP_*"]\nkeep = ["APP_MODE"]', "APP_MODE", true],
  ['drop = ["APP_MODE"]\nkeep = ["APP_*"]', "APP_MODE", false],
  ['drop = ["a.b"]', "a_b", true],
  ['drop = ["my_*"]', "MY_thing", false],
  ['drop = ["A?C"]', "abc", false],
  ['drop = ["A?C"]', "ABBC", true],
  ['drop = ["A*C"]', "A/\nC", false],
  [`drop = ["${"*?".repeat(40)}-"]`, "A".repeat(200), true],
])("with %j, a variable is kept or not (%#)", (lists, name, expected) => {
  expect(keeps(policyAt("medium", `[env]\n${lists}`), name)).toBe(expected);
});

test.each([
  [["medium"], ["medium"], true],
  [["high"], ["medium"], true],
  [["low"], ["medium"], false],
  [["medium"], ["medium", "limits.terminals = 1"], true],
  [["medium", 'env.keep = ["NPM_TOKEN"]'], ["medium"], false],
  [["high", 'env.keep = ["NPM_*"]'], ["medium"], false],
  [["high", 'env.keep = ["EDITOR"]'], ["medium"], true],
  [["medium", 'env.keep = ["*"]'], ["low"], true],
  [["medium"], ["medium", 'env.keep = ["NPM_TOKEN"]'], true],
  [["medium"], ["low", 'env.drop = ["EDITOR"]'], false],
  [["high"], ["low", 'env.drop = ["EDITOR"]'], true],
  [["medium", 'env.drop = ["A*"]'], ["medium"], true],
])("a terminal opened under %j serves a client under %j: %s", (opened, client, expected) => {
  expect(isAtLeastAsStrict(policyAt(...opened), policyAt(...client))).toBe(expected);
});
