// Real git and gpg against the broker.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startGpgBroker } from "../../../src/credentials/gpg/gpg-broker.js";
import { brokerSite } from "../../support/broker-site.js";
import { onCleanup, shared } from "../../support/cleanup.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

const COMMIT = "git init -qb main; git commit -qS --allow-empty -m signed";
const GITCONFIG = "[user]\nname = Ada\nemail = ada@example.invalid\n";

/** It stands for a user who types the passphrase if the dialog reaches their display. */
const PINENTRY = `#!/bin/sh
echo OK
while read -r command _; do
  [ "$command" != GETPIN ] || { [ "$DISPLAY" = :7 ] && echo "D passphrase"; } || exit
  echo OK
done
`;

/** Ada's key has two signing subkeys, and Bob's a passphrase. */
const keyring = shared(() => {
  const home = scratchFolder();
  writeFiles(home, { pinentry: PINENTRY });
  const sh = (script) =>
    execFileSync("sh", ["-ec", script], {
      env: { PATH: process.env.PATH, GNUPGHOME: home },
      encoding: "utf8",
      stdio: "pipe",
    });
  onCleanup(() => sh("gpgconf --kill all"));
  const fingerprints = (name) => sh(`gpg -K --with-colons ${name}`).match(/(?<=^fpr:+)\w+/gm);
  const gpg = "gpg --batch --pinentry-mode loopback --passphrase";
  sh(`printf 'pinentry-program ${home}/pinentry\\ndefault-cache-ttl 0\\ns2k-count 65536\\n' >$GNUPGHOME/gpg-agent.conf
    ${gpg} '' --quick-generate-key 'Ada (a: b) <ada@example.invalid>' ed25519 sign
    ${gpg} passphrase --quick-generate-key 'Bob <bob@example.invalid>' ed25519 sign`);
  for (const kind of ["ed25519 sign", "ed25519 sign", "cv25519 encr"])
    sh(`${gpg} '' --quick-add-key ${fingerprints("Ada")[0]} ${kind}`);
  return { home, sh, ada: fingerprints("Ada") };
});

async function started({ files, gitconfig = "", env, ...options } = {}) {
  const made = brokerSite({
    files: { "home/.gitconfig": `[user]\nsigningkey = ada@example.invalid\n${GITCONFIG}${gitconfig}`, ...files },
    env: { GNUPGHOME: keyring().home, ...env },
    ...options,
  });
  const broker = await made.start(startGpgBroker);
  return { ...made, broker, program: broker.gitConfig?.[0][1] };
}

describe.skipIf(lacks("gpg") || lacks("cc") || process.platform !== "linux")("the GPG broker", () => {
  test("asks about the primary key, signs with the subkey that git names, and hides the keyring", async () => {
    const { ada, home } = keyring();
    const { sh, uses, broker } = await started({ gitconfig: `signingkey = 0x${ada[1].slice(-16)}!\n` });
    expect(await sh(`${COMMIT}; git log --format='%G? %GF'`)).toEqual({ code: 0, stdout: `G ${ada[1]}\n`, stderr: "" });
    expect(uses).toEqual([{ type: "sign", format: "gpg", key: ada[0], label: "Ada (a: b) <ada@example.invalid>" }]);
    expect(broker.replaced).toEqual([{ path: home }]);
  });

  test("gets a passphrase through the user's pinentry", async () => {
    const { sh } = await started({ gitconfig: "signingkey = Bob\n", env: { DISPLAY: ":7" } });
    expect(await sh(`${COMMIT}; git log --format=%GS`)).toMatchObject({ stdout: "Bob <bob@example.invalid>\n" });
  });

  test("reports a changed commit's signature as bad", async () => {
    const { sh } = await started();
    const changed = "git cat-file commit @ | sed s/^signed/changed/ | git hash-object -wt commit --stdin";
    expect(await sh(`${COMMIT}; git log --format=%G? $(${changed})`)).toMatchObject({ stdout: "B\n" });
  });

  test.each([
    ["other text", "echo release | PROGRAM --status-fd=2 -bsau Ada", /only git's commits/],
    ["an export", "PROGRAM --export-secret-keys", /cannot export/],
    ["decryption", "PROGRAM --decrypt", /cannot export/],
    ["another option", "PROGRAM --status-fd=2 -bsau Ada --output x", /cannot export/],
    ["an option as the signer", `${COMMIT} --gpg-sign=--export-secret-keys`, /no key that can sign/],
    ["a huge payload", "head -c 5000000 /dev/zero | PROGRAM --status-fd=2 -bsau Ada", /more than 4/],
  ])("refuses %s, and asks nobody", async (_, script, why) => {
    const { sh, program, uses, explained } = await started();
    const { code, stdout } = await sh(script.replace("PROGRAM", program));
    expect([code > 0, stdout, uses]).toEqual([true, "", []]);
    expect(explained).toEqual([expect.stringMatching(why)]);
  });

  test("does not decrypt a message that is given as a signature", async () => {
    const message = keyring().sh("echo hunter2 | gpg --batch -aer Ada");
    const { sh, program } = await started({ files: { "work/message": message } });
    const { code, stdout, stderr } = await sh(`${program} --status-fd=1 --verify message -`);
    expect(code).toBe(2);
    expect(stdout + stderr).toMatch(/^gpg: /m);
    expect(stdout + stderr).not.toMatch(/hunter2|DECRYPTION/);
  });

  test.each([
    ["that is not approved", { decide: () => false }, /was not approved/],
    [
      "with a locked key",
      { gitconfig: "signingkey = Bob\n" },
      /ask the user to run `echo \| gpg --clearsign -u \w{40}`/,
    ],
  ])("explains a commit %s", async (_, options, why) => {
    const { sh, explained } = await started(options);
    expect(await sh(COMMIT)).toMatchObject({ code: 128 });
    expect(explained).toEqual([expect.stringMatching(why)]);
  });

  const WRAPPER = '#!/bin/sh\ntouch ROOT/ran\nexec gpg "$@"\n';
  test.each([
    ["the user's", "[gpg]\nprogram = ~/bin/sign\n", true],
    ["one in the workspace", "[gpg]\nprogram = ROOT/work/sign\n", false],
    ["one that the workspace names", "[include]\npath = ROOT/work/config\n", false],
  ])("runs gpg.program only if the agent had no say: %s", async (_, gitconfig, isRun) => {
    const files = { "home/bin/sign": WRAPPER, "work/sign": WRAPPER, "work/config": "[gpg]\nprogram = ~/bin/sign\n" };
    const { sh, root } = await started({ gitconfig, files });
    expect(await sh(COMMIT)).toMatchObject({ code: 0 });
    expect(existsSync(join(root, "ran"))).toBe(isRun);
  });

  test("runs no gpg whose settings the agent can change", async () => {
    const files = { "home/.gnupg/pubring.kbx": "", "work/gpg.conf": "" };
    const { sh, root, explained } = await started({ files, env: { GNUPGHOME: "" } });
    symlinkSync(join(root, "work/gpg.conf"), join(root, "home/.gnupg/gpg.conf"));
    expect(await sh(COMMIT)).toMatchObject({ code: 128 });
    expect(explained).toEqual([expect.stringMatching(/can change .*gpg.conf/)]);
  });

  test("leaves a keyring of the program's own to gpg", async () => {
    const { sh, program, uses, root } = await started({ files: { "work/bin/gpg": "#!/bin/sh\necho $@ >ROOT/ran\n" } });
    await sh(`PATH=bin GNUPGHOME=own ${program} --status-fd=2 -bsau Ada`);
    expect([readFileSync(join(root, "ran"), "utf8"), uses]).toEqual(["--status-fd=2 -bsau Ada\n", []]);
  });

  test("does nothing without a keyring that is the user's alone", async () => {
    const { broker, site } = await started({
      files: { "work/ring/pubring.kbx": "" },
      env: { GNUPGHOME: "ROOT/work/ring" },
    });
    expect([Object.keys(broker), readdirSync(site.folder)]).toEqual([["close"], []]);
  });
});
