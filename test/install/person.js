import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";

const NOBODY = 65534;
const IS_ROOT = process.getuid() === 0;
const SHOWN_CHARS = 3000;
const STEP_MS = 15 * 60_000;
/** All that the PATH of a machine with no compiler holds here, besides Node's own programs. */
const BARE_PROGRAMS = ["sh", "bash", "env", "touch"];
/** How this machine reaches its registry. */
const NETWORK = /^((https?|no)_proxy|npm_config_(registry|cafile)|NODE_EXTRA_CA_CERTS)$/i;

const output = (command, ...args) => execFileSync(command, args, { encoding: "utf8" }).trim();
const located = (program) => output("sh", "-c", 'command -v "$1"', "sh", program);
const become = IS_ROOT ? [located("setpriv"), `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"] : [];

export const handOver = (folder) => IS_ROOT && output("chown", "-hR", `${NOBODY}:${NOBODY}`, folder);

/** An ordinary user with a new home in `folder`, an empty project, and only the given Node. */
export function person({ folder, cache, node, hasCompiler }) {
  const [home, bin, project] = ["home", "bin", "home/project"].map((name) => join(folder, name));
  for (const made of [bin, project]) mkdirSync(made, { recursive: true });
  symlinkSync(node, join(bin, "node"));
  for (const name of ["npm", "npx"]) symlinkSync(join(dirname(node), name), join(bin, name));
  for (const name of BARE_PROGRAMS) symlinkSync(located(name), join(bin, name));
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => NETWORK.test(name))),
    PATH: [join(home, "global/bin"), bin, ...(hasCompiler ? ["/usr/local/bin", "/usr/bin", "/bin"] : [])].join(":"),
    HOME: home,
    PTYGATE_HOME: join(folder, "gate"),
    npm_config_prefix: join(home, "global"),
    npm_config_cache: cache,
    npm_config_prefer_offline: "true",
    npm_config_audit: "false",
    npm_config_update_notifier: "false",
  };

  function launchOf(argv, cwd = project) {
    const [command, ...args] = [...become, ...argv];
    return { command, args, cwd, env };
  }

  /** Gives the program's stdout, or throws the end of what it printed. */
  function run(argv, cwd) {
    const { command, args, ...options } = launchOf(argv, cwd);
    const { status, stdout, stderr, error } = spawnSync(command, args, {
      ...options,
      timeout: STEP_MS,
      maxBuffer: 64_000_000,
    });
    if (status === 0) return stdout.toString().trim();
    throw new Error(
      `${argv.join(" ")} failed: ${error?.message ?? status}\n${`${stdout}${stderr}`.slice(-SHOWN_CHARS)}`,
    );
  }

  return { home, project, gate: env.PTYGATE_HOME, launchOf, run };
}
