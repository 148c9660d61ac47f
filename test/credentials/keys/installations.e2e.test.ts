// The key brokers where ptygate is a service, and where the sandbox does not show its package.
import { describe, expect, test } from "vitest";
import { onCleanup } from "../../support/cleanup.js";
import { describeOnService, ROLES, serviceHost } from "../../support/daemon/service-host.js";
import { inDefaultSetup } from "../../support/daemon/setups.js";
import { done } from "../../support/network/key-sessions.js";
import { newKey } from "../../support/peers/sshd.js";
import { lacks } from "../../support/programs.js";

const MAY_SIGN = '[[rule]]\nid = "site.sign"\ndecision = "allow"\ncredential = "sign"\nreason = "For the test."\n';
const COMMIT = "commit -qS --allow-empty -m signed";
const COUNT = "git log --format=raw | grep -c ^gpgsig";

describe.skipIf(lacks("ssh") || lacks("gpg"))("the key brokers", () => {
  describeOnService("on a service whose /run is noexec,", () => {
    test("sign as the user, and never with a key that only root can read", async () => {
      const { alice, root } = await serviceHost(ROLES + MAY_SIGN);
      onCleanup(() => alice.sh("gpgconf --kill all"));
      const asRoot = "mount -o remount,bind,noexec /run; ssh-keygen -qN '' -t ed25519 -f /var/lib/roots-key";
      expect(await root.sh(asRoot)).toMatchObject({ code: 0 });
      const setUp = `mkdir ~/.ssh; ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id_ed25519; ln -s /var/lib/roots-key ~/.ssh/id_rsa
        gpg -q --batch --passphrase '' --quick-generate-key 'Alice <a@example.invalid>' ed25519 sign
        git config --global user.name Alice; git config --global user.email a@example.invalid; git init -q ~/project`;
      expect(await alice.sh(setUp)).toMatchObject({ code: 0 });
      const agent = await alice.agent();
      const withSsh = `git -c gpg.format=ssh -c user.signingkey="key::$(ssh-add -L)" ${COMMIT}`;
      const command = `ssh-add -l | wc -l; git ${COMMIT} && git log --format=%G? && ${withSsh} && ${COUNT}`;
      expect(await agent.run(command, { wait_ms: 60_000 })).toMatchObject(done("1\nG\n2"));
    });
  });

  inDefaultSetup(({ open }) => {
    test("sign although the package is in the machine's /tmp", async () => {
      const { home, git, handOver, connect } = open({ policy: MAY_SIGN });
      newKey(`${home}/key`);
      handOver();
      git("init", "-q");
      git("config", "--global", "gpg.format", "ssh");
      git("config", "--global", "user.signingkey", "~/key");
      const agent = await connect();
      expect(await agent.run(`git ${COMMIT} && ${COUNT} && cut -c-11 ~/key`)).toMatchObject(done("1\nssh-ed25519"));
    });
  });
});
