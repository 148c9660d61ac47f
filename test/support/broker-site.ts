import { execFile } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { framed, messagesIn } from "../../src/credentials/keys/request-server.js";
import { HiddenPatterns } from "../../src/sandbox/hidden-patterns.js";
import { PathZones } from "../../src/sandbox/zones.js";
import { onCleanup } from "./cleanup.js";
import { settingsOwner } from "./settings-owner.js";

/**
 * A `BrokerSite` with no sandbox, for a `settingsOwner` with these `files` and `env`. It keeps what it is asked in `uses`
 * and told in `explained`, and answers with `decide`. `sh` runs a script with the variables of the started broker.
 */
export function brokerSite({ files = {}, env, recent = [], hasMounts = true, decide = () => true } = {}) {
  const { root, owner, write } = settingsOwner({ files, env: { PATH: "/usr/bin:/bin", ...env } });
  for (const name of Object.keys(files)) if (!files[name].startsWith("#!")) chmodSync(join(root, name), 0o600);
  const [folder, scratch, workspace] = ["broker", "scratch", "work"].map((name) => join(root, name));
  for (const path of [folder, scratch, workspace, owner.runFolder]) mkdirSync(path, { recursive: true });
  // As in a sandbox. A key or an agent that can be reached counts as one that a human has opened.
  const hidden = ["home/.ssh/!(*.pub|known_hosts*|config)", "**/agent"].map((rest) => ({ root, rest, top: root }));
  const uses = [];
  const explained = [];
  const site = {
    owner: { ...owner, workspace, policy: { level: "medium" } },
    zones: new PathZones(undefined, new HiddenPatterns({ list: hidden, skipped: [] })),
    hasMounts,
    folder,
    scratch,
    fileInside: (name) => join(folder, name),
    socketInside: (name) => join(folder, name),
    async authorize(pid, use, signal) {
      uses.push(use);
      return decide({ pid, use, signal });
    },
    recentConnections: () => recent,
    explain: (sentence) => explained.push(sentence),
  };
  let variables = {};
  return {
    site,
    root,
    home: owner.home,
    write,
    uses,
    explained,
    async start(startBroker) {
      const broker = await startBroker(site);
      onCleanup(broker.close);
      const [[key, value] = []] = broker.gitConfig ?? [];
      variables = {
        ...broker.env,
        ...(key && { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: key, GIT_CONFIG_VALUE_0: value }),
      };
      return broker;
    },
    sh: (script) =>
      new Promise((resolve) => {
        const options = { cwd: workspace, env: { ...owner.env, HOME: owner.home, ...variables } };
        execFile("sh", ["-ec", script], options, (error, stdout, stderr) =>
          resolve({ code: error?.code ?? 0, stdout, stderr }),
        ).stdin.end();
      }),
  };
}

/** A client of a broker's socket. `ask` resolves to the reply, or to undefined if the broker hung up. */
export async function brokerClient(path) {
  const socket = connect(path).on("error", () => {});
  onCleanup(() => socket.destroy());
  await once(socket, "connect");
  const replies = messagesIn(socket, Number.POSITIVE_INFINITY);
  async function ask(message) {
    socket.write(framed(message));
    return (await replies.next().catch(() => ({}))).value;
  }
  return { socket, ask };
}
