import { accessSync, constants, cpSync, mkdirSync } from "node:fs";
import { basename, delimiter, dirname, join } from "node:path";
import type { Environment } from "../common/locations.js";
import { PACKAGE_ROOT } from "../common/package-info.js";
import { ifVisible } from "../common/processes.js";
import { isWithin } from "../policy/judging/path-glob.js";
import { type Needs, NO_NEEDS } from "../policy/needs.js";
import type { Policy } from "../policy/policy.js";
import type { Confinement, Sandbox } from "./confinement.js";
import { namesIn, realPathOf, statsOf, textIn } from "./disk.js";
import { unheldByLandlock } from "./landlock.js";
import { type PathRule, type PathRules, pathRulesOf } from "./path-rules.js";
import { repositoryFolders } from "./repository.js";
import { SCRATCH_ROOTS, scratchFor } from "./scratch.js";
import { MAX_ENTRIES, MAX_MATCHES, Search } from "./search.js";
import { Zones } from "./zones.js";

export interface Site {
  readonly policy: Policy;
  readonly workspace: string;
  readonly home: string;
  /** ptygate's state and configuration folders. */
  readonly own: readonly string[];
  /** From `ScratchFolders`. */
  readonly scratch: string;
  readonly env: Environment;
}

/** Programs and settings that some systems keep under /run. */
const NEEDED_FROM_RUN = ["/etc/resolv.conf", "/run/current-system", "/run/opengl-driver"];

const SSH_SETTINGS = "/etc/ssh/ssh_config.d";

/** Caches that are made when absent, though no program has left a folder above them. */
const COMMON_CACHES = [".cache", ".npm"];

/** If a glob matches this name, it matches whatever may be put in the folder later. */
const ANY_NAME = "\u0001";

const realPathsOf = (paths: readonly string[]): string[] => paths.flatMap((path) => realPathOf(path) ?? []);
const isFolder = (path: string): boolean => statsOf(path)?.isDirectory() ?? false;
const isReadable = (path: string): boolean => ifVisible(() => accessSync(path, constants.R_OK) ?? true) ?? false;

const listeningSockets = (): string[] => [
  ...new Set(Array.from(textIn("/proc/net/unix").matchAll(/^\S+(?: +\S+){6} (\/.*)$/gm), ([, path = ""]) => path)),
];

/** Turns a policy's path rules into zones. Each step overrides those before it. */
class Compiler {
  readonly zones = new Zones();
  readonly search = new Search();
  readonly #home: string;
  readonly #workspace: string;
  readonly #own: readonly string[];
  readonly #rules: PathRules;
  /** The credentials and sockets that an approval has opened. */
  readonly #opened: readonly string[];
  /** A person who makes just such a path writable means it to be used. */
  readonly #named: readonly string[];

  constructor(
    private readonly site: Site,
    private readonly hasMounts: boolean,
    private readonly needs: Needs,
  ) {
    this.#home = realPathOf(site.home) ?? site.home;
    this.#workspace = realPathOf(site.workspace) ?? site.workspace;
    this.#own = realPathsOf(site.own);
    this.#rules = pathRulesOf(site.policy, { home: this.#home, workspace: this.#workspace });
    this.#opened = realPathsOf([...needs.read, ...needs.write]);
    this.#named = realPathsOf(this.#rules.write.flatMap(({ glob, preset }) => (preset ? [] : glob.roots)));
    if (hasMounts) this.#replaceScratch();
    else this.#shareScratch();
    if (this.#rules.hide.some((rule) => this.#isBlanket(rule))) this.zones.hide(this.#home, true);
    this.#openWritable();
    this.#protect();
    this.#hide();
  }

  #replaceScratch(): void {
    const { zones, site } = this;
    for (const root of SCRATCH_ROOTS.filter(isFolder)) {
      const source = scratchFor(root, site.scratch);
      zones.set(root, { access: "scratch", source });
      // What stands beside a home or workspace in there is outside, as it would be anywhere else.
      for (const path of [this.#home, this.#workspace].filter((path) => isWithin(dirname(path), root))) {
        zones.show(join(root, path.slice(root.length).split("/")[1] ?? ""));
      }
    }
    this.#copySshSettings();
    if (isFolder("/run")) zones.set("/run", { access: "empty" });
    const programs = (site.env.PATH ?? "").split(delimiter).filter((path) => path.startsWith("/"));
    const needed = [this.#home, ...NEEDED_FROM_RUN, ...programs].filter((path) => realPathOf(path));
    // A link that lies in a concealed place is gone too, so its target is mounted under its name.
    for (const path of [...needed, ...realPathsOf(needed)]) if (zones.over(path)[0] !== path) zones.show(path);
    if (site.env.XDG_RUNTIME_DIR?.startsWith("/run/")) zones.set(site.env.XDG_RUNTIME_DIR, { access: "empty" });
  }

  /** Inside, root's files seem to be nobody's, and ssh refuses to start if it includes such a file. */
  #copySshSettings(): void {
    if (process.getuid?.() === 0 || namesIn(SSH_SETTINGS).length === 0) return;
    const source = join(this.site.scratch, "ssh-settings");
    ifVisible(() => cpSync(SSH_SETTINGS, source, { recursive: true, dereference: true }));
    if (isFolder(source)) this.zones.set(SSH_SETTINGS, { access: "read", source });
  }

  /** Landlock could hold nothing inside a writable /tmp, so one with home or ptygate's files in it stays read-only. */
  #shareScratch(): void {
    const isFree = (root: string): boolean => ![this.#home, ...this.#own].some((path) => isWithin(path, root));
    for (const root of SCRATCH_ROOTS.filter(isFolder).filter(isFree)) this.zones.open(root);
    this.zones.open(scratchFor("/tmp", this.site.scratch));
  }

  #isBlanket({ preset, glob }: PathRule): boolean {
    return preset && glob.test(this.#home);
  }

  #openWritable(): void {
    const { zones, needs } = this;
    for (const path of [...repositoryFolders(this.#workspace, this.#home), this.#workspace]) zones.open(path);
    const entries = this.#rules.write.filter(({ text }) => !SCRATCH_ROOTS.includes(text));
    for (const rule of entries) this.#makeIfAbsent(rule);
    for (const path of entries.flatMap((rule) => this.#find(rule)).sort()) {
      // A link that an agent could have made must not widen what is writable.
      if (zones.accessAt(path) !== "write") for (const real of realPathsOf([path])) zones.open(real);
    }
    for (const path of realPathsOf(needs.read)) zones.show(path);
    for (const path of realPathsOf([...needs.write, ...needs.changed])) zones.open(path);
  }

  #makeIfAbsent({ glob, preset }: PathRule): void {
    const [root = "/"] = glob.roots;
    const parent = dirname(root);
    const isWanted = !preset || (parent === this.#home ? COMMON_CACHES.includes(basename(root)) : true);
    if (isWanted && glob.test(root) && isWithin(parent, this.#home) && !statsOf(root)) ifVisible(() => mkdirSync(root));
  }

  #protect(): void {
    const changed = realPathsOf(this.needs.changed);
    // A shipped rule's `**` means any folder, so it is also tried in each that an approval made writable.
    const further = changed.flatMap(
      (workspace) => pathRulesOf(this.site.policy, { home: this.#home, workspace }).read_only,
    );
    const rules = [...this.#rules.read_only, ...further.filter(({ preset }) => preset)];
    for (const path of realPathsOf(rules.flatMap((rule) => this.#find(rule, rule.preset)))) this.zones.protect(path);
    if (isWithin(this.#workspace, PACKAGE_ROOT)) return;
    // Its libraries lie beside it, but a project's own must stay writable.
    const modules = dirname(PACKAGE_ROOT);
    const withLibraries = basename(modules) === "node_modules" && !isWithin(modules, this.#workspace);
    this.zones.protect(withLibraries ? modules : PACKAGE_ROOT);
  }

  #hide(): void {
    const { zones } = this;
    const isOpened = (path: string): boolean =>
      this.#named.includes(path) || this.#opened.some((other) => isWithin(path, other));
    const rules = this.#rules.hide.filter((rule) => !this.#isBlanket(rule));
    const hidesAll = ({ glob }: PathRule): boolean =>
      glob.test(join(glob.roots[0] ?? "/", ANY_NAME)) && !isWithin(this.#workspace, glob.roots[0] ?? "/");
    for (const rule of [...rules.filter(({ preset }) => preset), ...rules.filter(({ preset }) => !preset)]) {
      const [root = "/"] = rule.glob.roots;
      const exceptions = hidesAll(rule) && zones.shows(root) ? namesIn(root).map((name) => join(root, name)) : [];
      for (const path of realPathsOf(hidesAll(rule) ? [root] : this.#find(rule))) {
        if (!(rule.preset && isOpened(path)) && isReadable(path)) zones.hide(path, isFolder(path));
      }
      const isPublic = (path: string): boolean =>
        !rules.some(({ glob }) => glob.test(path)) && !!statsOf(path)?.isFile();
      for (const path of exceptions.filter(isPublic)) zones.show(path);
      if (rule.preset) for (const path of this.#opened.filter((other) => isWithin(other, root))) zones.show(path);
      // Landlock can also shut out what is not there yet.
      const isAbsent = !this.hasMounts && isWithin(root, this.#home) && !statsOf(root);
      if (isAbsent && zones.accessAt(root) === "read" && hidesAll(rule)) zones.hide(root, true);
    }
    for (const folder of this.#own) zones.hide(folder, true);
    if (!this.hasMounts) return;
    // A read-only mount does not keep a program from connecting to a socket.
    for (const path of realPathsOf(listeningSockets().filter((path) => zones.shows(path)))) {
      if (!isWithin(path, this.#workspace) && !isOpened(path)) zones.hide(path, false);
    }
  }

  /** With `isShallow`, `**` leads only through the folders that the glob itself names. */
  #find({ glob, text }: PathRule, isShallow = false): string[] {
    const enters = (folder: string): boolean =>
      isShallow
        ? text.includes(basename(folder).replace(/^\./, ""))
        : basename(folder) !== ".git" && !this.#rules.disposable.some((rule) => rule.preset && rule.glob.test(folder));
    return this.search.find(glob, enters);
  }
}

function gapsOf({ zones, search }: Compiler, sandbox: Sandbox): string[] {
  const unheld = sandbox.kind === "landlock" ? unheldByLandlock(zones) : [];
  return [
    unheld.length > 0 && `Landlock cannot hide or protect a path in a writable folder: ${unheld.join(", ")}.`,
    search.isCutShort &&
      `The search for hidden and read-only paths stopped at ${MAX_ENTRIES} entries or ${MAX_MATCHES} matches.`,
  ].filter((gap) => gap !== false);
}

/** The sandbox that a policy asks for, on the disk as it is now, widened by what an approval `needs`. */
export function compileConfinement(sandbox: Sandbox, site: Site, needs: Needs = NO_NEEDS): Confinement {
  const compiler = new Compiler(site, sandbox.kind === "bubblewrap", needs);
  const { zones } = compiler;
  const { level, settings } = site.policy;
  const env: Record<string, string> = {};
  const isWritable = (path: string): boolean =>
    zones.accessAt(path) === "write" || (!!statsOf(zones.onHost(path)) && zones.accessAt(path) === "scratch");
  if (!isWritable(site.env.TMPDIR ?? "/tmp"))
    env.TMPDIR = isWritable("/tmp") ? "/tmp" : scratchFor("/tmp", site.scratch);
  if (!isWritable(join(site.home, ".cache"))) {
    env.XDG_CACHE_HOME = join(env.TMPDIR ?? "/tmp", ".cache");
    env.npm_config_cache = join(env.XDG_CACHE_HOME, "npm");
  }
  // Root has no capabilities inside, and tar would fail on restoring owners.
  if (process.getuid?.() === 0) env.TAR_OPTIONS = `${site.env.TAR_OPTIONS ?? ""} --no-same-owner`.trim();
  return {
    sandbox,
    zones,
    hasNetwork: level !== "high" || needs.network,
    mayNest: level !== "high",
    processes: settings.limits.processes,
    memoryMb: settings.limits.memory_mb,
    env,
    gaps: gapsOf(compiler, sandbox),
  };
}
