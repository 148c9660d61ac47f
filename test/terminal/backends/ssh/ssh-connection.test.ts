import { expect, test } from "vitest";
import { isForHuman } from "../../../../src/terminal/backends/ssh/ssh-connection.js";

test.each([
  ["The authenticity of host 'a' can't be established.\nAre you sure you want to continue connecting (yes/no)? ", true],
  ["Warning: the host key for 'a' differs\nAre you sure you want to continue connecting (yes/no)? ", true],
  ["Please type 'yes', 'no' or the fingerprint: ", true],
  ["Accept updated hostkeys? (yes/no): ", true],
  ["A wording of a later release (yes/no): ", true],
  ["(ada@a) The authenticity of host 'a' can't be established. Are you sure (yes/no)? ", false],
  ["(ada@a) Place your finger on the fingerprint reader: ", false],
  ["Enter passphrase for key '/home/ada/yes/no/key fingerprint': ", false],
  ["fingerprint@a's password: ", false],
  ["Password: ", false],
])("ssh's prompt %j is a question for a human: %s", (prompt, isQuestion) => {
  expect(isForHuman(prompt)).toBe(isQuestion);
});
