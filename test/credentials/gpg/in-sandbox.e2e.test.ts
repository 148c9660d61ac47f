// The GPG broker as a user meets it: the built product, real sandboxes, and the user's own gpg-agent.
import { describe, expect, test } from "vitest";
import { onCleanup } from "../../support/cleanup.js";
import { done, keySession } from "../../support/network/key-sessions.js";
import { describeInLab, LAB_SETUPS, sharedLab } from "../../support/network/lab.js";
import { lacks } from "../../support/programs.js";

const COMMIT = "git commit -q --allow-empty -m signed";
const NEW_KEY = "gpg -q --batch --passphrase '' --quick-generate-key 'Test <test@example.invalid>' ed25519 sign";

const lab = sharedLab();

async function userWithKey(options) {
  const user = (await lab()).user(options);
  onCleanup(() => user.sh("gpgconf --kill all"));
  const script = `${NEW_KEY}; git config --global commit.gpgsign true; git init -q`;
  expect(await user.sh(script)).toMatchObject({ code: 0 });
  return user;
}

describe.skipIf(lacks("gpg"))("GPG", () => {
  describeInLab.each(LAB_SETUPS)("with $sandbox, as $who,", ({ sandbox, isRoot }) => {
    test("signing asks once, verifying never, and the key stays out of reach", async () => {
      const user = await userWithKey({ sandbox, isRoot });
      const { run, questions } = await keySession(user);
      expect(await run(`${COMMIT} && ${COMMIT} && git tag -sm tag v1`)).toMatchObject(done(""));
      const checks = "git verify-commit @ && git verify-tag v1 && git log --show-signature";
      expect(await run(`(${checks}) 2>&1 | grep -c 'Good signature'`)).toMatchObject(done("4"));
      expect(questions).toEqual(["judge.signing"]);
      expect(await user.sh("git log --format=%G?")).toMatchObject({ stdout: "G\nG\n" });
      expect(await run("gpg --list-secret-keys 2>/dev/null | wc -c")).toMatchObject({ output: "0" });
    });
  });

  describeInLab("with bubblewrap,", () => {
    test("at level high, a rule lets git sign", async () => {
      const rule = (id, condition) => `[[rule]]\nid = "${id}"\ndecision = "allow"\nreason = "Wanted."\n${condition}\n`;
      const policy = `level = "high"\n${rule("git", 'program = "git"')}${rule("sign", 'credential = "sign"')}`;
      const user = await userWithKey({ policy });
      await user.sh("git config user.name Test; git config user.email test@example.invalid");
      const { run, questions } = await keySession(user);
      expect(await run(`${COMMIT} -S && git log --format=%G?`)).toMatchObject(done("G"));
      expect(questions).toEqual([]);
    });
  });
});
