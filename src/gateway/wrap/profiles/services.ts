// The hosts that the client itself calls, and the keys and logins that the token broker adds on the way to them.
import { dirname } from "node:path";
import { isTable, type Table } from "../../../common/plain-object.js";
import { type KeyPath, setAt, textAt } from "../../../common/tree-paths.js";
import type { CredentialOwner } from "../../../credentials/broker.js";
import { FAR_FUTURE_MS, standInFor } from "../../../credentials/logins/jwt.js";
import { type LoginLayout, StoredLogin } from "../../../credentials/logins/stored-login.js";
import { PLACEHOLDER_PREFIX } from "../../../credentials/tokens/interception.js";
import { joinScopes, LoginError, placeholderFor, scopeOfUrl, type Token } from "../../../credentials/tokens/token.js";
import { headerWrapping } from "../../../credentials/tokens/token-finder.js";
import { realPathOf } from "../../../sandbox/disk.js";
import { clientSecretOf } from "./client-secret.js";
import type { AgentProfile, LoginEntry, ServiceEntry } from "./profile-schema.js";
import type { ProfileSetup } from "./profile-site.js";
import type { SettingsFiles } from "./settings-files.js";
import type { UserValue, UserValues } from "./user-values.js";

/** No host takes it. It stands for a secret that is not brokered, such as a refresh token. */
const WITHHELD = `${PLACEHOLDER_PREFIX}withheld`;
/** In a login file, every other string counts as a secret. */
const PUBLIC_KEY =
  /^(?:type|token_type|auth_mode|scopes?|last_refresh|.*Type|.*Tier|.*(?:Id|_id|Uuid|Url|Name)|email|issuer)$/;
/** Claude Code remembers a key by its end. */
const TAIL_CHARS = 20;
/** A shorter one is a word, such as "ollama", that a local model ignores. */
const MIN_KEY_CHARS = 16;

const keysOf = (dotted: string): KeyPath => dotted.split(".");
const optionalKeysOf = (dotted: string | undefined): KeyPath | undefined => dotted?.split(".");

function withheld(value: unknown, key: string): unknown {
  if (Array.isArray(value)) return value.map((item) => withheld(item, key));
  if (isTable(value))
    return Object.fromEntries(Object.entries(value).map(([name, one]) => [name, withheld(one, name)]));
  const isPublic = typeof value !== "string" || !value || PUBLIC_KEY.test(key) || value.includes(PLACEHOLDER_PREFIX);
  return isPublic ? value : WITHHELD;
}

export class Services {
  readonly tokens: Token[] = [];
  /** Host patterns, each with its port. */
  readonly hosts = new Set<string>();
  /** Whether the user has a key, a login or a URL of their own for some model. */
  hasModel = false;
  /** Each real key, and its placeholder. */
  readonly #swapped = new Map<string, string>();
  /** Put off until all is read, since two services can name the same setting. */
  readonly #changes: [tree: Table, path: KeyPath, value: unknown][] = [];

  constructor(
    private readonly owner: CredentialOwner,
    private readonly profile: AgentProfile,
    private readonly files: SettingsFiles,
    private readonly values: UserValues,
    private readonly setup: ProfileSetup,
    /** The folders that the client is installed in. */
    private readonly packages: readonly string[],
  ) {
    for (const service of profile.service) this.#addAll(service);
    for (const change of this.#changes) setAt(...change);
    for (const file of files.all) {
      if (file.entry.secret) Object.assign(file.tree, withheld(file.tree, ""));
      for (const { path, value } of (file.entry.key_tails ?? []).flatMap((pattern) => files.findIn(file, pattern))) {
        if (!Array.isArray(value) || value.length === 0) continue;
        const known = [...this.#swapped].filter(([key]) => value.includes(key.slice(-TAIL_CHARS)));
        setAt(
          file.tree,
          path,
          known.map(([, placeholder]) => placeholder.slice(-TAIL_CHARS)),
        );
        file.hasSecret = true;
      }
    }
  }

  /** For a variable of any name, which may hold one of the keys too. */
  withPlaceholders(text: string): string {
    const keys = [...this.#swapped].filter(([key]) => key.length >= MIN_KEY_CHARS);
    return keys.reduce((swapped, [key, placeholder]) => swapped.replaceAll(key, placeholder), text);
  }

  #addAll(service: ServiceEntry): void {
    const { known = {}, url_from = [], keys = [], key_names = [] } = service;
    const references = [...url_from, ...keys, ...key_names].filter((one) => one.includes("<id>"));
    if (references.length === 0) this.#add(service, service.name);
    const found = references.flatMap((one) => this.files.find(one).flatMap(({ id }) => id ?? []));
    for (const id of new Set([...Object.keys(known), ...found])) {
      const own = Object.hasOwn(known, id) ? known[id] : undefined;
      const lists = { url_from: [...url_from, ...(own?.url_from ?? [])], keys: [...keys, ...(own?.keys ?? [])] };
      this.#add({ ...service, ...own, ...lists }, id);
    }
  }

  #add(service: ServiceEntry, id: string): void {
    const custom = this.#urlsOf(service.url_from, id);
    const further = this.#urlsOf(service.also_from, id);
    const urls = [...(custom.length > 0 ? custom : (service.urls ?? [])), ...further];
    const names = this.values.of(service.key_names, id).filter(({ setting }) => setting?.file.isTrusted);
    const keys = this.values.of([...(service.keys ?? []), ...names.map(({ text }) => `$${text}`)], id);
    for (const key of keys) this.#addKey(service, id, key, urls);
    const hasLogin = !!service.login && this.#addLogin(service.name, service.login, [...custom, ...further]);
    if (service.always) this.#allow(service.urls ?? []);
    if (keys.length + custom.length > 0) this.#allow(urls);
    if (service.is_model && (hasLogin || keys.length + custom.length > 0)) this.hasModel = true;
  }

  /** The user's own URLs. One in a variable is passed on, since level high would drop it. */
  #urlsOf(references: readonly string[] | undefined, id?: string): string[] {
    const found = this.values.of(references, id).filter(({ setting }) => setting?.file.isTrusted ?? true);
    for (const { variable, text } of found) if (variable) this.setup.env[variable] = text;
    return found.map(({ text }) => text);
  }

  #allow(urls: readonly string[]): void {
    const { hosts = [], plainHosts = [] } = joinScopes(...urls.map(scopeOfUrl)) ?? {};
    for (const host of [...hosts, ...plainHosts]) this.hosts.add(host);
  }

  #addKey({ name }: ServiceEntry, id: string, key: UserValue, urls: readonly string[]): void {
    const { variable, setting } = key;
    const scope = joinScopes(...urls.map(scopeOfUrl));
    const placeholder = variable ? placeholderFor(variable) : placeholderFor(setting?.file.path, setting?.path);
    if (!scope) this.setup.notices.push(`The key for "${id}" is withheld, since your own settings give no URL for it.`);
    const standIn = headerWrapping(key.text, (value) => {
      this.#swapped.set(value, placeholder);
      if (scope) this.tokens.push({ name, basis: "agent", placeholder, scope, login: async () => ({ value }) });
      return placeholder;
    });
    this.setup.hide.push(...key.included);
    if (setting) {
      this.#changes.push([setting.file.tree, setting.path, standIn]);
      setting.file.hasSecret = true;
    } else if (variable) {
      this.setup.env[variable] = standIn;
      for (const file of this.values.dotenvs) file.hasSecret ||= Object.hasOwn(file.tree, variable);
    }
  }

  #addLogin(name: string, entry: LoginEntry, custom: readonly string[]): boolean {
    const layout: LoginLayout = {
      access: keysOf(entry.access),
      refresh: keysOf(entry.refresh),
      expires: optionalKeysOf(entry.expires),
      refreshExpires: optionalKeysOf(entry.refresh_expires),
      idToken: optionalKeysOf(entry.id_token),
      refreshedAt: optionalKeysOf(entry.refreshed_at),
    };
    const file = this.files.all.find(({ id }) => id === entry.file);
    const access = textAt(file?.tree, layout.access);
    const urls = [...entry.urls, ...custom];
    const scope = joinScopes(...urls.map(scopeOfUrl));
    if (!file || !access || !scope) return false;
    const placeholder = standInFor(access, placeholderFor(file.path, layout.access));
    const idToken = layout.idToken && textAt(file.tree, layout.idToken);
    const shown = [
      [layout.access, placeholder],
      [layout.idToken, idToken && standInFor(idToken, WITHHELD)],
      [layout.expires, FAR_FUTURE_MS],
      [layout.refreshedAt, new Date().toISOString()],
    ] as const;
    for (const [path, value] of shown) if (path && value) this.#changes.push([file.tree, path, value]);

    const folder = realPathOf(dirname(file.path)) ?? dirname(file.path);
    const locks = entry.locks?.map((lock) => lock.replace("<folder>", () => folder)) ?? [`${file.path}.ptygate-lock`];
    const stored = new StoredLogin(file.path, layout, locks, (token) => this.#renew(entry, token));
    const { title, process } = this.profile;
    const login: Token["login"] = async () => {
      const value = await stored.accessToken().catch((error: Error) => {
        const next = `If that lasts, run \`${process.login_command}\` outside ptygate.`;
        throw new LoginError(`The login of ${title} has expired, and was not refreshed: ${error.message}. ${next}`);
      });
      return value ? { value } : undefined;
    };
    this.tokens.push({ name, basis: "agent", placeholder, scope, login });
    this.#allow(urls);
    return true;
  }

  async #renew(entry: LoginEntry, refresh_token: string): Promise<Table> {
    const { requestTokens } = await import("./token-request.js");
    const { token_url, token_url_from, encoding, client_id } = entry;
    const client_secret =
      entry.client_secret && clientSecretOf(this.owner, this.packages, entry.client_secret, client_id);
    const [own] = this.values.of(token_url_from ? [token_url_from] : []);
    const fields = { grant_type: "refresh_token", refresh_token, client_id, ...(client_secret && { client_secret }) };
    return requestTokens(this.owner, own?.text ?? token_url, encoding, fields);
  }
}
