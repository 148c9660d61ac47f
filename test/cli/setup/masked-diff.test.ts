import { expect, test } from "vitest";
import { maskedDiff } from "../../../src/cli/setup/masked-diff.js";

const diffAfter = (line) => maskedDiff({ file: "/a.toml", before: `${line}\r\n`, after: `${line}\r\nb = 1\r\n` });

test.each([
  'env = { LOGIN = "open-sesame" }',
  'http_headers.X-Team = "open\\"sesame"',
  'args = ["--api-key", "open-sesame"]',
  'args = ["--token=open-sesame"]',
  'url = "https://me:open-sesame@db.test"',
  'url = "https://db.test/mcp?key=open-sesame&a=1"',
  'args = ["-H", "Authorization: Bearer open-sesame"]',
  '# password = "open-sesame"',
])("the secret in %s is masked", (line) => {
  expect(diffAfter(line)).toMatch(/\[masked\].*\n\+b = 1$/);
  expect(diffAfter(line)).not.toContain("sesame");
});

test.each(['env = { GH_TOKEN = "${GH_TOKEN:-}", PTYGATE_HOME = "/home/me/gate" }', 'args = ["--level", "medium"]'])(
  "%s is shown",
  (line) => expect(diffAfter(line)).toBe(`--- /a.toml\n+++ /a.toml\n@@ -1,1 +1,2 @@\n ${line}\n+b = 1`),
);
