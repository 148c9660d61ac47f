import { join } from "node:path";
import { expect, test } from "vitest";
import { clientSecretOf } from "../../../../src/gateway/wrap/profiles/client-secret.js";
import { profileFor } from "../../../../src/gateway/wrap/profiles/profile-table.js";
import { settingsOwner } from "../../../support/settings-owner.js";

const { client_id, client_secret } = profileFor("gemini").service[0].login;
const PACKAGE = "node_modules/@google/gemini-cli";
const code = (id = client_id) => `var OAUTH_CLIENT_ID = "${id}";\nvar OAUTH_CLIENT_SECRET = 'stand-in';`;

function secretIn(installation, file, text = code()) {
  const { owner, root } = settingsOwner({ files: { [join(installation, file)]: text } });
  return clientSecretOf(owner, [join(root, installation)], client_secret, client_id);
}

test.each([
  ["home/.local/lib/node_modules", "@google/gemini-cli/bundle/chunk.js"],
  ["lib/node_modules", `@google/gemini-cli/${PACKAGE}-core/dist/src/code_assist/oauth2.js`],
  ["home/.local/share/pnpm", `global/5/${PACKAGE}/bundle/chunk.js`],
  ["home/.volta", `tools/image/packages/@google/gemini-cli/lib/${PACKAGE}/bundle/chunk.js`],
  ["home/.asdf", `installs/nodejs/22.1.0/lib/${PACKAGE}/bundle/chunk.js`],
])("the secret is read from an installation in %s", (installation, file) => {
  expect(secretIn(installation, file)).toBe("stand-in");
});

test("neither a copy that an agent can change nor another client's secret is used", () => {
  const file = "@google/gemini-cli/bundle/chunk.js";
  expect(() => secretIn("work/node_modules", file)).toThrow("out of agents' reach");
  expect(() => secretIn("lib/node_modules", file, code("other"))).toThrow("OAuth client secret");
});
