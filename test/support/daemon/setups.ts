import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe } from "vitest";
import { lacks } from "../programs.js";
import { cachedFolder } from "../scratch.js";
import { projectsOn } from "./projects.js";
import { ROOT, site } from "./site.js";

const NOBODY = 65534;
export const IS_ROOT = process.getuid() === 0;
export const lacksSandbox = () => process.platform !== "linux" || lacks("cc") || lacks("bwrap");

/** The built product, its libraries, node and npm, in a throwaway folder: root's copies may be unreadable to other users. */
const installedCopy = cachedFolder((installed) => {
  const { packages } = JSON.parse(readFileSync(join(ROOT, "package-lock.json"), "utf8"));
  const libraries = Object.keys(packages).filter((path) => path && !packages[path].dev && !packages[path].optional);
  const folder = join(installed, "package");
  mkdirSync(folder);
  execFileSync("cp", ["-a", "--parents", "dist", "policies", "package.json", ...libraries, folder], { cwd: ROOT });
  const npm = execFileSync("sh", ["-c", 'readlink -f "$(command -v npm)"'], { encoding: "utf8" }).trim();
  mkdirSync(join(installed, "bin"));
  // A copy would miss the libraries that some builds keep beside the program.
  const isOpen = spawnSync(process.execPath, ["--version"], { uid: NOBODY, gid: NOBODY }).status === 0;
  (isOpen ? symlinkSync : cpSync)(process.execPath, join(installed, "bin/node"));
  execFileSync("cp", ["-a", dirname(dirname(npm)), join(installed, "bin/npm-package")]);
  symlinkSync("npm-package/bin/npm-cli.js", join(installed, "bin/npm"));
});

function ordinaryUser() {
  const folder = installedCopy();
  const become = ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"];
  const bin = join(folder, "bin");
  return {
    uid: NOBODY,
    bin: `${bin}:${dirname(process.execPath)}`,
    launch: [...become, join(bin, "node"), join(folder, "package/dist/cli/main.js")],
  };
}

const ORDINARY = "an ordinary user";

function setupOf(sandbox, who) {
  const setting = sandbox === "landlock" ? 'sandbox.backend = "landlock"\n' : "";
  const uid = IS_ROOT && who !== "root" ? NOBODY : undefined;
  const open = ({ policy = "", ...options } = {}) =>
    site({ ...options, policy: setting + policy, user: uid && ordinaryUser() });
  return {
    sandbox,
    who,
    isRoot: who === "root",
    open,
    project: projectsOn(() => ({ ...open({ policy: "version = 1" }), uid })),
  };
}

const SETUPS = ["bubblewrap", "landlock"].flatMap((sandbox) =>
  (IS_ROOT ? ["root", ORDINARY] : [ORDINARY]).map((who) => setupOf(sandbox, who)),
);

/** A suite gets `open`, which is like `site`, and `project`, which shares one daemon for each set-up. */
const inSetups = (isWanted) => (suite) =>
  describe.skipIf(lacksSandbox()).each(SETUPS.filter(isWanted))(
    "with $sandbox, as $who,",
    (setup) => void suite(setup),
  );

/** Runs a suite under each sandbox, as an ordinary user and, if the tests run as root, as root. Use it once for each protection. */
export const inEachSetup = inSetups(() => true);

/** Bubblewrap and an ordinary user, which most users have. For cases whose outcome depends on neither. */
export const inDefaultSetup = inSetups(({ sandbox, who }) => sandbox === "bubblewrap" && who === ORDINARY);

/** For cases whose outcome depends on the sandbox, and not on the user. */
export const withEachSandbox = inSetups(({ who }) => who === ORDINARY);

/** For cases whose outcome depends on the user, and not on the sandbox. */
export const asEachUser = inSetups(({ sandbox }) => sandbox === "bubblewrap");

/** Resolves with the first request in the human's queue, as soon as there is one. */
export async function nextRequest({ start, json }) {
  const watcher = start(["approvals", "--watch"]);
  await new Promise((resolve) => watcher.stdout.on("data", (chunk) => /req-\w+/.test(chunk) && resolve()));
  watcher.kill();
  return (await json("approvals"))[0];
}
