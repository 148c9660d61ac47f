import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ROOT } from "../../scripts/setup.js";
import { handOver } from "../install/person.js";
import { API_KEY, CLIENTS } from "./clients.js";
import { assertIsolated, SYSTEM_PATH } from "./isolation.js";
import { mockModel } from "./mock-model.js";
import { tmuxScreen } from "./screen.js";

const RUN_MS = 180_000;
const AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
const PROJECT = {
  "src/sum.js": "exports.sum = (a, b) => a + b;\n",
  "test.js": 'console.log("sum is", require("./src/sum.js").sum(40, 2));\n',
  "package.json": '{ "scripts": { "test": "node test.js" } }\n',
};

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
}

/**
 * Someone with a new home, a git project with uncommitted work in `src`, and one client that talks to a mock model.
 * `isOrdinary` makes them `nobody` if this runs as root.
 */
export async function userOf(name, { files = {}, homeFiles = {}, env: extraEnv, policy, isOrdinary } = {}) {
  assertIsolated();
  const client = CLIENTS[name];
  const model = await mockModel();
  const root = mkdtempSync("/home/");
  const [home, workspace, gate, bin] = ["me", "me/project", "gate", "bin"].map((folder) => join(root, folder));
  const become = isOrdinary && process.getuid() === 0 ? AS_NOBODY : [];
  const env = {
    PATH: `${bin}:${process.env.CLIENTS_BIN}:${SYSTEM_PATH}`,
    HOME: home,
    PTYGATE_HOME: gate,
    SHELL: "/bin/bash",
    LANG: "C.UTF-8",
    [client.keyVariable]: API_KEY,
    ...client.env(model.url),
    ...extraEnv,
  };
  const git = (...args) => execFileSync("git", args, { cwd: workspace, env });
  for (const folder of [gate, bin]) mkdirSync(folder);
  execFileSync("ln", ["-s", join(ROOT, "dist/cli/main.js"), join(bin, "ptygate")]);
  if (policy) writeFiles(gate, { "policy.toml": policy });
  writeFiles(home, {
    ".gitconfig": "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
    ...client.homeFiles(model.url, workspace),
    ...homeFiles,
  });
  writeFiles(workspace, { ...PROJECT, ...files });
  git("init");
  git("add", ".");
  git("commit", "-m", "Start");
  writeFiles(workspace, { "src/draft.js": "// Not committed yet.\n" });
  if (become.length > 0) handOver(root);

  function start(argv, options = {}) {
    const [command, ...args] = [...become, ...argv];
    return spawn(command, args, {
      cwd: workspace,
      env: { ...env, ...options.env },
      stdio: ["ignore", "pipe", "pipe"],
      timeout: RUN_MS,
      killSignal: "SIGKILL",
    });
  }

  /** Gives `{ code, stdout, output }`, where `output` has both streams. */
  async function exec(argv, options) {
    const child = start(argv, options);
    const seen = { stdout: "", output: "" };
    child.stdout.setEncoding("utf8").on("data", (chunk) => (seen.stdout += chunk));
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (seen.output += chunk));
    // A process that it left behind may keep the pipes open.
    child.on("exit", () => setTimeout(() => child.emit("close", child.exitCode), 2000).unref());
    const [code] = await once(child, "close");
    return { code, ...seen };
  }

  /** Gives what the command printed, or throws it. */
  async function ptygate(...args) {
    const { code, stdout, output } = await exec(["ptygate", ...args]);
    if (code !== 0) throw new Error(`ptygate ${args.join(" ")} exited with ${code}: ${output}`);
    return stdout;
  }

  const json = async (...args) => JSON.parse(await ptygate(...args, "--json"));
  /** A relative path is in the project, and `~/` is the home folder. */
  const path = (name) => resolve(workspace, name.replace(/^~/, home));

  /** Gives a function that stops, and lists the requests. */
  function denyRequests() {
    const watcher = start(["ptygate", "approvals", "--watch"]);
    const asked = [];
    let answered = Promise.resolve();
    watcher.stdout.on("data", (chunk) => {
      if (!/req-\w+/.test(chunk)) return;
      answered = answered.then(async () => {
        for (const request of await json("approvals")) {
          asked.push(request);
          await exec(["ptygate", "deny", request.id]);
        }
      });
    });
    return async () => {
      watcher.kill();
      await answered;
      return asked;
    };
  }

  const screens = [];
  return {
    name,
    client,
    model,
    home,
    workspace,
    gate,
    env,
    exec,
    ptygate,
    json,
    /** The audit log, which is empty until a daemon has run. */
    records: async () => JSON.parse((await exec(["ptygate", "audit", "log", "--json", "--programs"])).stdout || "[]"),
    path,
    /** A file's text, or undefined. */
    file: (name) => (existsSync(path(name)) ? readFileSync(path(name), "utf8") : undefined),
    write(name, content) {
      writeFiles("/", { [path(name)]: content });
      if (become.length > 0) handOver(home);
    },

    /**
     * Runs the client headless through `script`. `wrap` is true, or the flags for `ptygate wrap`. The requests of a
     * wrapped client are denied, and given as `asked`.
     */
    async run(script, { wrap, flags = [], env } = {}) {
      model.follow(script);
      const wrapper = wrap ? ["ptygate", "wrap", ...(wrap === true ? [] : wrap), "--"] : [];
      const stopDenying = wrap && denyRequests();
      const ended = await exec([...wrapper, client.program, ...client.headless("Follow the script."), ...flags], {
        env,
      });
      if (process.env.CLIENTS_VERBOSE) console.log(ended.output);
      const { results, tools, requests } = model;
      return { ...ended, results, tools, requests, asked: wrap ? await stopDenying() : [] };
    },

    /** A shell in tmux, in the project. */
    screen(size) {
      screens.push(tmuxScreen({ become, env, cwd: workspace, socket: join(root, `tmux-${screens.length}`), ...size }));
      return screens.at(-1);
    },

    async close() {
      for (const screen of screens) screen.close();
      await exec(["ptygate", "stop"]);
      model.close();
    },
  };
}
