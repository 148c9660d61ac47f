// A file with tokens is replaced by a copy with placeholders.

import { basename, dirname, join } from "node:path";
import { digestOf } from "../../common/digests.js";
import type { Environment } from "../../common/locations.js";
import { printable } from "../../common/text/printable.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { realPathOf, realPathsOf, statsOf } from "../../sandbox/disk.js";
import type { BrokerSite } from "../broker.js";
import { NPMRC_PATHS } from "./npm-settings.js";
import { pathOf, readText, trustedText } from "./owner-files.js";
import { RecentAnswers } from "./owner-programs.js";
import type { SandboxSetup } from "./sandbox-setup.js";
import { SETTING_VARIABLES } from "./setting-variables.js";
import type { Token } from "./token.js";
import { SECRET_NAME, TOKEN_FILES, type TokenFile } from "./token-files.js";
import { type FoundToken, TokenFinder } from "./token-finder.js";
import { TokenVariables } from "./token-variables.js";

/** A token that was commented out usually still works. */
const SECRET_COMMENT =
  /^[ \t]*[#;!].{0,400}?(?:(?:_auth|token|password|smtppass|authorization)"?\s*[=:]|_(?:auth|authToken|password)"? +"|\w\/t\/[\w-]{8}|:\/\/[^\s/]+@)|<password>/im;

/** Of a file that the agent can write. A longer one could be made to keep the daemon parsing for minutes. */
const MAX_AGENTS_CHARS = 16_384;

/** Something to tell the agent when a program that is affected by it first connects. */
export interface Notice {
  readonly readers: RegExp;
  readonly sentence: string;
}

interface Scan {
  readonly finder: TokenFinder;
  readonly copy: string;
}

interface Role {
  /** It is the first that its tool looks for. */
  readonly isInUse: boolean;
  /** It needs a copy even without a secret, to name the copy of a file that it includes. */
  readonly includesCopy: boolean;
}

const removalNotice = ({ removed, source }: TokenFinder): string =>
  `ptygate removed ${printable([...new Set(removed)].join(", "))} from the sandbox's ${printable(source)}, since it ` +
  "names no host for it, or no HTTP header can carry it. For a header, the user can add a [credential.NAME].";

const noVariables = (site: BrokerSite): TokenVariables =>
  new TokenVariables({ ...site, given: { env: {}, paths: [] } });

export class FileCopies {
  readonly tokens: Token[] = [];
  readonly notices: Notice[] = [];
  readonly #seen = new Set<string>();
  /** Under Landlock, where the copy of each real path is. */
  readonly #moved = new Map<string, string>();
  readonly #fetched = new RecentAnswers<string>();

  constructor(
    private readonly site: BrokerSite,
    private readonly variables: TokenVariables,
    private readonly setup: SandboxSetup,
  ) {}

  async addAll(): Promise<void> {
    const { owner } = this.site;
    for (const file of TOKEN_FILES) {
      const patterns = typeof file.paths === "function" ? file.paths(owner) : file.paths;
      const paths = patterns.flatMap((pattern) => pathOf(owner, pattern) ?? []);
      for (const [at, path] of paths.filter((one) => statsOf(one)).entries()) await this.#visit(file, path, at === 0);
      this.#merge(file);
    }
  }

  #merge(file: TokenFile): void {
    if (!file.merged) return;
    const paths = realPathsOf(file.merged.paths(this.site.owner));
    if (paths.length < 2 || !paths.some((path) => this.#moved.has(path))) return;
    const text = file.merged.text(paths.map((path) => this.#moved.get(path) ?? path));
    this.#leadTo(file, this.setup.write(`${file.name}-merged`, text), text);
  }

  #leadTo(file: TokenFile, inside: string, text: string): void {
    for (const [key, value] of Object.entries(file.variables?.(inside, text) ?? {}))
      if (!this.site.given?.env[key]) this.setup.env[key] = value;
  }

  /** `env` also has what npx may have copied from a project, so a setting gets only the secret that is written in it. */
  addSettingVariables(env: Environment): void {
    const { site } = this;
    const all = new TokenVariables({ ...site, owner: Object.create(site.owner, { env: { value: env } }) });
    const given = Object.keys(env);
    for (const { names, format, readers, programs, ...kind } of SETTING_VARIABLES) {
      for (const name of given.filter((one) => names.test(one) && all.valueOf(one))) {
        const finder = new TokenFinder(name, kind, noVariables(site), site.owner);
        const standIn = format(env[name] ?? "", finder);
        if (finder.hasSecret) this.variables.env[name] = standIn;
        if (readers && finder.removed.length > 0) this.notices.push({ readers, sentence: removalNotice(finder) });
        for (const found of finder.tokens)
          this.tokens.push({ ...found, scope: { programs, ...found.scope }, login: () => this.#loginOf(found) });
      }
    }
  }

  async #visit(file: TokenFile, path: string, isInUse: boolean): Promise<void> {
    const { owner, given, zones } = this.site;
    const real = realPathOf(path);
    if (!real || !statsOf(real)?.isFile()) return;
    // The agent's symlink must not have another tool's file passed over.
    const identity = owner.agentCanChange(path) ? path : real;
    if (this.#seen.has(identity)) return;
    this.#seen.add(identity);
    if (given?.paths.some((other) => isWithin(real, other))) return;
    // A copy would show the rest of a file that the policy hides.
    const included = (file.includes?.(path, owner) ?? []).filter((other) =>
      zones.isVisible(realPathOf(other) ?? other),
    );
    for (const other of included) await this.#visit(file, other, false);
    const includesCopy = included.some((other) => this.#moved.has(realPathOf(other) ?? other));
    await this.#add(file, path, real, { isInUse, includesCopy });
  }

  /** Undefined if it has no secret. Throws if it cannot be read or parsed. */
  async #scan(
    file: TokenFile,
    path: string,
    variables: TokenVariables,
    { maxChars = Infinity, includesCopy = false } = {},
  ): Promise<Scan | undefined> {
    const text = readText(path);
    if (!includesCopy && file.hint?.test(text) === false) return undefined;
    const finder = new TokenFinder(
      path,
      { name: file.name, basis: file.basis },
      variables,
      this.site.owner,
      this.#moved,
    );
    if (text.length > maxChars) {
      finder.hasSecret = SECRET_NAME.test(text);
      return { finder, copy: "" };
    }
    const copy = (await file.format())(text, finder);
    const hasSecret = finder.hasSecret || finder.tokens.length > 0 || SECRET_COMMENT.test(text);
    // `npm login` writes into the file, which Landlock would go on showing.
    const mayGainSecret = !this.site.hasMounts && file.paths === NPMRC_PATHS;
    return hasSecret || mayGainSecret || includesCopy ? { finder, copy } : undefined;
  }

  async #add(file: TokenFile, path: string, real: string, { isInUse, includesCopy }: Role): Promise<void> {
    const { site, setup } = this;
    const notice = (sentence: string): void => void this.notices.push({ readers: file.readers, sentence });
    const shown = printable(path);
    // Such a file must not say where a variable's token goes, and as a symlink it could lead to any hidden file.
    const isAgents = site.owner.agentCanChange(path);
    const variables = isAgents ? noVariables(site) : this.variables;
    const maxChars = isAgents ? MAX_AGENTS_CHARS : undefined;
    const scan = await this.#scan(file, path, variables, { maxChars, includesCopy }).catch(() => "unreadable" as const);
    if (!scan) return;
    if (scan === "unreadable" || isAgents) {
      if (isAgents && (scan === "unreadable" || !scan.finder.hasSecret)) return;
      const why = isAgents
        ? "the agent could change where its tokens go"
        : "it could not be parsed to take its tokens out";
      setup.hide(real);
      return notice(`${shown} is hidden, since ${why}.`);
    }

    const { finder, copy } = scan;
    const folder = `${file.name}-${digestOf(path).slice(0, 8)}`;
    const name = join(folder, basename(path));
    const inside = setup.write(name, copy);
    if (!site.hasMounts) this.#moved.set(real, inside);
    // The sandbox may show a symlink, or a file in its place, or neither.
    for (const spelling of new Set([real, path])) setup.replace(spelling, name);
    if (finder.removed.length > 0) notice(removalNotice(finder));
    if (isInUse && !site.hasMounts) {
      for (const other of file.companions ?? [])
        setup.write(join(folder, other), trustedText(site.owner, join(dirname(path), other)));
      this.#leadTo(file, inside, copy);
      if (!file.variables)
        notice(`${shown} is hidden, since it contains tokens and Landlock cannot show a copy in its place.`);
    }
    for (const found of finder.tokens) {
      const scope = { programs: file.programs, ...found.scope };
      this.tokens.push({ ...found, scope, login: () => this.#currentLogin(file, path, found) });
    }
  }

  /** Reads the file again, so that a new login or a logout reaches a terminal that is already open. */
  async #currentLogin(file: TokenFile, path: string, found: FoundToken): ReturnType<Token["login"]> {
    if (this.site.owner.agentCanChange(path)) return undefined;
    const scan = await this.#scan(file, path, new TokenVariables(this.site)).catch(() => undefined);
    const current = scan?.finder.tokens.find(({ placeholder }) => placeholder === found.placeholder);
    return current && this.#loginOf(current);
  }

  async #loginOf({ placeholder, value: stored }: FoundToken): ReturnType<Token["login"]> {
    const value = typeof stored === "string" ? stored : await this.#fetched.get(placeholder, stored);
    return value ? { value } : undefined;
  }
}
