// A file with tokens is replaced by a copy with placeholders.

import { basename, dirname, join } from "node:path";
import { digestOf } from "../../common/digests.js";
import type { Environment } from "../../common/locations.js";
import { printable } from "../../common/text/printable.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { realPathOf, statsOf } from "../../sandbox/disk.js";
import type { BrokerSite } from "../broker.js";
import { NPMRC_PATHS } from "./npm-settings.js";
import { pathOf, readText, trustedText } from "./owner-files.js";
import { RecentAnswers } from "./owner-programs.js";
import type { SandboxSetup } from "./sandbox-setup.js";
import type { Token } from "./token.js";
import { SECRET_NAME, TOKEN_FILES, type TokenFile } from "./token-files.js";
import { type FoundToken, TokenFinder } from "./token-finder.js";
import { TokenVariables, URL_VARIABLES } from "./token-variables.js";

/** A token that was commented out usually still works. */
const SECRET_COMMENT =
  /^[ \t]*[#;!].{0,400}?(?:(?:_auth|token|password)"?\s*[=:]|_(?:auth|authToken|password)"? +"|\w\/t\/[\w-]{8}|:\/\/[^\s/]+@)|<password>/im;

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

const noVariables = (site: BrokerSite): TokenVariables =>
  new TokenVariables({ ...site, given: { env: {}, paths: [] } });

export class FileCopies {
  readonly tokens: Token[] = [];
  readonly notices: Notice[] = [];
  readonly #fetched = new RecentAnswers<string>();

  constructor(
    private readonly site: BrokerSite,
    private readonly variables: TokenVariables,
    private readonly setup: SandboxSetup,
  ) {}

  async addAll(): Promise<void> {
    const { owner, given } = this.site;
    const seen = new Set<string>();
    for (const file of TOKEN_FILES) {
      const patterns = typeof file.paths === "function" ? file.paths(owner) : file.paths;
      const paths = patterns.flatMap((pattern) => pathOf(owner, pattern) ?? []);
      for (const [at, path] of paths.filter((one) => statsOf(one)).entries()) {
        const real = realPathOf(path);
        if (!real || seen.has(real) || !statsOf(real)?.isFile()) continue;
        seen.add(real);
        if (!given?.paths.some((other) => isWithin(real, other))) await this.#add(file, path, real, at === 0);
      }
    }
  }

  /** `env` also has what npx may have copied from a project, so a URL gets only the password that is written in it. */
  addUrlVariables(env: Environment): void {
    const { site } = this;
    const all = new TokenVariables({ ...site, owner: Object.create(site.owner, { env: { value: env } }) });
    for (const [kind, names] of URL_VARIABLES) {
      for (const name of names.filter((one) => all.valueOf(one)?.includes("@"))) {
        const finder = new TokenFinder(name, kind, noVariables(site), site.owner);
        this.variables.env[name] = finder.urls(env[name] ?? "");
        this.tokens.push(...finder.tokens.map((found) => ({ ...found, login: () => this.#loginOf(found) })));
      }
    }
  }

  /** Undefined if it has no secret. Throws if it cannot be read or parsed. */
  async #scan(
    file: TokenFile,
    path: string,
    variables: TokenVariables,
    maxChars = Infinity,
  ): Promise<Scan | undefined> {
    const text = readText(path);
    if (file.hint?.test(text) === false) return undefined;
    const finder = new TokenFinder(path, { name: file.name, basis: file.basis }, variables, this.site.owner);
    if (text.length > maxChars) {
      finder.hasSecret = SECRET_NAME.test(text);
      return { finder, copy: "" };
    }
    const copy = (await file.format())(text, finder);
    const hasSecret = finder.hasSecret || finder.tokens.length > 0 || SECRET_COMMENT.test(text);
    // `npm login` writes into the file, which Landlock would go on showing.
    const mayGainSecret = !this.site.hasMounts && file.paths === NPMRC_PATHS;
    return hasSecret || mayGainSecret ? { finder, copy } : undefined;
  }

  async #add(file: TokenFile, path: string, real: string, isInUse: boolean): Promise<void> {
    const { site, setup } = this;
    const notice = (sentence: string): void => void this.notices.push({ readers: file.readers, sentence });
    const shown = printable(path);
    // Such a file must not say where a variable's token goes, and as a symlink it could lead to any hidden file.
    const isAgents = site.owner.agentCanChange(path);
    const variables = isAgents ? noVariables(site) : this.variables;
    const maxChars = isAgents ? MAX_AGENTS_CHARS : undefined;
    const scan = await this.#scan(file, path, variables, maxChars).catch(() => "unreadable" as const);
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
    setup.write(name, copy);
    // The sandbox may show a symlink, or a file in its place, or neither.
    for (const spelling of new Set([real, path])) setup.replace(spelling, name);
    if (finder.removed.length > 0) {
      const what = `ptygate removed ${printable([...new Set(finder.removed)].join(", "))} from the sandbox's ${shown}`;
      notice(
        `${what}, since it names no host for it, or no header can carry it. For a header, the user can add a [credential.NAME].`,
      );
    }
    if (isInUse && !site.hasMounts) {
      for (const other of file.companions ?? [])
        setup.write(join(folder, other), trustedText(site.owner, join(dirname(path), other)));
      const variables = Object.entries(file.variables?.(site.fileInside(name), copy) ?? {});
      for (const [key, value] of variables) if (!site.given?.env[key]) setup.env[key] = value;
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
