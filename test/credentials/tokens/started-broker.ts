import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { startTokenBroker } from "../../../src/credentials/tokens/token-broker.js";
import { realPathOf } from "../../../src/sandbox/disk.js";
import { PathZones } from "../../../src/sandbox/zones.js";
import { machine, USER } from "../../support/policy-machine.js";
import { writeFiles } from "../../support/scratch.js";

const PATH = "/usr/local/bin:/usr/bin:/bin";

/** The daemon's half of the token broker, for a throwaway home. Only the workspace, `work`, is the agent's. */
export function brokerHome(homeFiles = {}, { policy = "", env = {}, level, ...siteOptions } = {}) {
  const { path, inputs, load, write } = machine({ [USER]: policy }, { level });
  const [home, folder, runFolder] = ["home", "broker", "run"].map(path);
  for (const one of [home, folder, runFolder]) mkdirSync(one);
  const withPaths = (text) => text.replaceAll("<root>", path(""));
  writeFiles(home, Object.fromEntries(Object.entries(homeFiles).map(([name, text]) => [name, withPaths(text)])));
  const variables = Object.entries(env).map(([name, value]) => [name, withPaths(value)]);
  const [uses, explained, masked] = [[], [], []];
  const state = { allows: true };
  const owner = {
    get policy() {
      return load();
    },
    home,
    workspace: inputs.workspace,
    env: { ...inputs.env, PATH, GIT_CONFIG_NOSYSTEM: "1", ...Object.fromEntries(variables) },
    runFolder,
    trustedProgram: (name) => [join(home, "bin"), "/usr/bin"].map((bin) => realPathOf(join(bin, name))).find(Boolean),
    agentCanChange: (file) => [file, realPathOf(file)].some((one) => one?.startsWith(inputs.workspace)),
  };
  const site = {
    owner,
    zones: new PathZones(),
    hasMounts: true,
    folder,
    fileInside: (name) => join(folder, name),
    authorize: async (_pid, use) => uses.push(use) && state.allows,
    explain: (sentence) => explained.push(sentence),
    mask: (secret) => masked.push(secret),
    builtInRegistry: async (program) => [{ host: `${program}.default.test`, port: 443 }],
    ...siteOptions,
  };

  async function start() {
    const broker = await startTokenBroker(site);
    const requestFor = (url) => {
      const { protocol, hostname: host, port } = new URL(url);
      const isTls = protocol === "https:";
      return { host, port: Number(port) || (isTls ? 443 : 80), isTls };
    };
    const interceptionFor = (url, program = "curl") =>
      broker.tokens?.interceptionFor({ ...requestFor(url), file: `/usr/bin/${program}`, argv: [program] });
    const release = (url, placeholder, more) =>
      broker.tokens.release(1, { ...requestFor(url), placeholder, isDownload: true, ...more });
    return {
      ...broker,
      interceptionFor,
      release,
      replacementOf: (name) => broker.replaced.find((one) => one.path === join(home, name)),
      copyOf: (name) => readFileSync(broker.replaced.find((one) => one.path === join(home, name)).source, "utf8"),
      /** The values that a program could have sent there. */
      async tokensAt(url, program) {
        const found = await interceptionFor(url, program);
        const placeholders = found?.[requestFor(url).isTls ? "placeholders" : "plainPlaceholders"] ?? [];
        const answers = await Promise.all(placeholders.map((placeholder) => release(url, placeholder)));
        return answers.flatMap(({ value }) => value ?? []);
      },
    };
  }
  return { start, home, path, write, owner, uses, explained, masked, state, folder, runFolder };
}
