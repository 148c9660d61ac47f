// The built product on a machine whose only network is a mock internet:
//
//   const lab = sharedLab();
//   describeInLab("the gate", () => {
//     test("asks before an unlisted host", async () => {
//       const { host, user, log } = await lab();
//       await host("api.example.test").https((request, response) => response.end("hello"));
//       const { connect, approve } = user({ policy: 'network.allow = ["other.test"]' });
//       const agent = await connect();
//       const held = await agent.run("curl -sS https://api.example.test");
//       expect(log).toEqual([]);
//       await approve(held, "--for", "project");
//       expect(await agent.confirm(held)).toMatchObject({ output: "hello" });
//     });
//   });
//
// `mock-internet.js` has the rest: `answer` for DNS, `packetCounts`, `ca`, and `machine` for its loopback. Beside it are
// `gitServer`, `sshServer` and `npmRegistry`. A server stops with the test, or the `shared` fixture, that started it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect } from "vitest";
import { locationsOf } from "../../../src/common/locations.js";
import { allProcesses, processArgv } from "../../../src/common/process/procfs.js";
import { recordedPid } from "../../../src/daemon/daemon-process.js";
import { onCleanup, shared } from "../cleanup.js";
import { canMakeHost, INSTALLED } from "../daemon/private-host.js";
import { lacksSandbox } from "../daemon/setups.js";
import { site } from "../daemon/site.js";
import { lacks } from "../programs.js";
import { CA_FILE, mockInternet } from "./mock-internet.js";

const FIRST_UID = 62_000;

export const describeInLab = describe.skipIf(lacksSandbox() || !canMakeHost() || ["ip", "openssl", "curl"].some(lacks));

/** For `describeInLab.each`. Each is also options for `user`. */
export const LAB_SETUPS = ["bubblewrap", "landlock"].flatMap((sandbox) =>
  ["an ordinary user", "root"].map((who) => ({ sandbox, who, isRoot: who === "root" })),
);

/** ssh and Java take the home from the account, not from `HOME`. So only one of root's sites works at a time. */
function addAccount({ path }, uid, home) {
  const passwd = path("/etc/passwd");
  if (uid === 0) {
    return writeFileSync(passwd, readFileSync(passwd, "utf8").replace(/^root:.*/m, `root:x:0:0::${home}:/bin/bash`));
  }
  appendFileSync(passwd, `user${uid}:x:${uid}:${uid}::${home}:/bin/bash\n`);
  appendFileSync(path("/etc/group"), `user${uid}:x:${uid}:\n`);
}

function siteOn(machine, uid, { sandbox, policy = "", env, homeFiles = {}, ...options }) {
  const become = `setpriv --reuid=${uid} --regid=${uid} --clear-groups env --chdir="$PWD"`;
  const enter = ["sh", "-c", `exec nsenter --mount --uts --net --target=${machine.pid} ${become} "$@"`, "sh"];
  const made = site({
    ...options,
    homeFiles,
    policy: (sandbox === "landlock" ? 'sandbox.backend = "landlock"\n' : "") + policy,
    env: { NODE_EXTRA_CA_CERTS: CA_FILE, ...env },
    user: { uid, bin: `${INSTALLED}/node/bin`, launch: [...enter, "node", `${INSTALLED}/ptygate/dist/cli/main.js`] },
  });
  addAccount(machine, uid, made.home);
  // ssh refuses a key that others can read.
  for (const name of Object.keys(homeFiles)) if (name.startsWith(".ssh/")) chmodSync(join(made.home, name), 0o600);

  function startProgram(...argv) {
    const child = spawn(enter[0], [...enter.slice(1), ...argv], { cwd: made.workspace, env: made.env });
    onCleanup(() => child.kill());
    return child;
  }
  const answer =
    (verb) =>
    async ({ approval_id, id = approval_id }, ...flags) =>
      expect(await made.cli([verb, id, ...flags])).toMatchObject({ code: 0 });
  return {
    ...made,
    uid,
    /** Starts a program as the user on the machine, outside the gate. */
    spawn: startProgram,
    /** Runs a script likewise. */
    async sh(script) {
      const child = startProgram("sh", "-ec", script);
      child.stdin.end();
      const [stdout, stderr, [code]] = await Promise.all([
        text(child.stdout),
        text(child.stderr),
        once(child, "close"),
      ]);
      return { code, stdout, stderr };
    },
    atKeyboard: (args) =>
      made.atKeyboard(args, {
        command: enter[0],
        prefix: [...enter.slice(1), "node", `${INSTALLED}/ptygate/dist/cli/main.js`],
      }),
    approve: answer("approve"),
    deny: answer("deny"),
    approvals: () => made.json("approvals"),
  };
}

/** The egress proxies of a `user`'s daemon. */
export function proxiesOf({ env }) {
  const daemon = recordedPid(locationsOf(env));
  return allProcesses().filter(({ pid, parent }) => parent === daemon && processArgv(pid).at(-1)?.endsWith("proxy.js"));
}

/** Makes a getter for a machine and internet that a file's tests share. Each call empties `log`. */
export function sharedLab() {
  const sharedInternet = shared(async () => {
    const internet = await mockInternet({ onStarted: onCleanup });
    onCleanup(internet.close);
    let nextUid = FIRST_UID;
    /** A new user's `site`, with its own daemon. It also takes `isRoot` and `sandbox: "landlock"`. */
    const user = ({ isRoot = false, ...options } = {}) => siteOn(internet.machine, isRoot ? 0 : nextUid++, options);
    return { ...internet, user };
  });
  return async () => {
    const lab = await sharedInternet();
    lab.log.length = 0;
    return lab;
  };
}
