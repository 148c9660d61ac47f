// Git's credential helpers. The sandbox has one that gives a placeholder, and the daemon asks the user's own.

import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { tryOrUndefined } from "../../../common/errors.js";
import { formatHost, hostMatcher, normalizedPattern } from "../../../policy/network/host-pattern.js";
import { realPathOf } from "../../../sandbox/disk.js";
import type { BrokerSite, CredentialOwner } from "../../broker.js";
import { GIT_PROGRAMS } from "../code-hosts.js";
import { netrcEntries } from "../formats/netrc.js";
import { GIT_PLACEHOLDER, type Login, type TokenRequest } from "../interception.js";
import { pathOf, trustedText } from "../owner-files.js";
import { outputOf, RecentAnswers } from "../owner-programs.js";
import type { SandboxSetup } from "../sandbox-setup.js";
import { HTTPS_PORT, joinScopes, scopeOfHost, scopeOfUrl, type Token, type TokenScope } from "../token.js";
import { NETRC_PATHS } from "../token-files.js";
import type { GitSetting } from "./git-settings.js";

const ANY_USER = "ptygate";

/** It keeps a user name that git already has, since the real helpers may choose the login by it. */
const HELPER = [
  '!f() { [ "$1" = get ] || return 0;',
  `u=username=${ANY_USER}; while read -r line; do case $line in username=?*) u=$line;; esac; done;`,
  `printf '%s\\n' "$u" password=${GIT_PLACEHOLDER}; }; f`,
].join(" ");

const STORE_PATHS = ["~/.git-credentials", "$XDG_CONFIG_HOME/git/credentials", "~/.config/git/credentials"];
const CACHE_FOLDERS = ["$XDG_CACHE_HOME/git/credential", "~/.cache/git/credential"];

interface Helper {
  /** The URL pattern that it is limited to. */
  readonly url: string | undefined;
  readonly command: string;
}

const helpersIn = (settings: readonly GitSetting[]): Helper[] =>
  settings.flatMap(([key, command]) => {
    const found = /^credential\.(?:(.*)\.)?helper$/.exec(key);
    return found && command ? [{ url: found[1], command }] : [];
  });

const optionOf = ({ command }: Helper, name: string): string | undefined =>
  new RegExp(`--${name}[= ]+(?:"([^"]*)"|'([^']*)'|(\\S+))`).exec(command)?.slice(1).find(Boolean);

/** The files in which the `store` helper keeps logins. */
const storesOf = (helpers: readonly Helper[]): string[] =>
  helpers
    .filter(({ command }) => /^store\b/.test(command))
    .flatMap((helper) => optionOf(helper, "file") ?? STORE_PATHS);

function scopeOfHelper({ url }: Helper): TokenScope | undefined {
  if (url === undefined) return { hosts: ["*"] };
  const [, scheme = "https://", host = ""] = /^(\w+:\/\/)?(?:[^/@]*@)?([^/]*)/.exec(url) ?? [];
  if (!host.includes("*")) return scopeOfUrl(scheme + host);
  return scheme === "https://" ? { hosts: [tryOrUndefined(() => normalizedPattern(host)) ?? "*"] } : undefined;
}

/** Whoever can connect to the `cache` helper's socket gets its passwords, and it may be started later. */
function hideHelpersData({ owner }: BrokerSite, helpers: readonly Helper[], setup: SandboxSetup): void {
  const pathsOf = (patterns: readonly string[]): string[] => patterns.flatMap((one) => pathOf(owner, one) ?? []);
  const folders = helpers
    .filter(({ command }) => /^cache\b/.test(command))
    .flatMap((helper) => {
      const socket = optionOf(helper, "socket");
      return pathsOf(socket ? [dirname(socket)] : CACHE_FOLDERS).slice(0, 1);
    });
  for (const folder of folders) tryOrUndefined(() => mkdirSync(folder, { recursive: true, mode: 0o700 }));
  const paths = [...pathsOf([...storesOf(helpers), "~/.git-credential-cache"]), ...folders].flatMap(
    (path) => realPathOf(path) ?? [],
  );
  for (const path of new Set(paths)) if (path !== owner.home) setup.hide(path);
}

async function askHelpers(
  owner: CredentialOwner,
  settings: readonly GitSetting[],
  fields: Record<string, string | undefined>,
): Promise<Login | undefined> {
  const lines = Object.entries(fields).flatMap(([key, value]) => (value ? `${key}=${value}` : []));
  // A line break would let a program name a second host.
  if (lines.some((line) => /\p{Cc}/u.test(line))) return undefined;
  // Git gets exactly the settings that were checked, and reads no file.
  const env = {
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_CONFIG_GLOBAL: "/dev/null",
    GIT_CONFIG_PARAMETERS: undefined,
    GIT_CONFIG_COUNT: String(settings.length),
    ...Object.fromEntries(
      settings.flatMap(([key, value], at) => [
        [`GIT_CONFIG_KEY_${at}`, key],
        [`GIT_CONFIG_VALUE_${at}`, value],
      ]),
    ),
  };
  const output =
    (await outputOf(owner, "git", ["credential", "fill"], { env, input: `${lines.join("\n")}\n\n` })) ?? "";
  const [username, value] = ["username", "password"].map((key) => new RegExp(`^${key}=(.*)$`, "m").exec(output)?.[1]);
  return value === undefined ? undefined : { username, value };
}

/** The proxy has no client certificate, and cannot show a pinned key. */
const needsOwnTls = ([key]: GitSetting): boolean => /^http\.(?:.*\.)?(?:sslcert|pinnedpubkey)$/.test(key);

export function gitToken(site: BrokerSite, settings: readonly GitSetting[], setup: SandboxSetup): Token | undefined {
  const { owner } = site;
  const helpers = helpersIn(settings);
  // With mounts, git reads the copy of that file by itself.
  const netrc = site.hasMounts ? [] : netrcEntries(trustedText(owner, ...NETRC_PATHS));
  const stored = storesOf(helpers).flatMap((path) => trustedText(owner, path).split("\n"));
  const joined = joinScopes(
    ...helpers.map(scopeOfHelper),
    ...stored.map((url) => scopeOfUrl(url.trim())),
    ...netrc.map(({ machine }) => scopeOfHost(machine)),
  );
  if (!joined) return undefined;
  hideHelpersData(site, helpers, setup);
  // These come last, so the empty value drops every helper before it, also one for a single URL.
  setup.gitConfig.push(["credential.helper", ""]);
  const urls = [
    ...helpers.map(({ url }) => url),
    ...netrc.flatMap(({ machine }) => (machine ? `https://${machine}` : [])),
  ];
  for (const url of urls.includes(undefined) ? [undefined] : new Set(urls))
    setup.gitConfig.push([url ? `credential.${url}.helper` : "credential.helper", HELPER]);

  const ownTls = settings
    .filter(needsOwnTls)
    .map(([key]) => ({ url: /^http\.(.*)\.\w+$/.exec(key)?.[1], command: "" }));
  const exceptHosts = joinScopes(...ownTls.map(scopeOfHelper))?.hosts;
  const answers = new RecentAnswers<Login>();
  async function login({ host, port, isTls, username, repository }: TokenRequest): Promise<Login | undefined> {
    const isDefaultPort = port === (isTls ? HTTPS_PORT : 80);
    // A login for this machine is stored under the name that the user typed.
    for (const name of host === "localhost" ? [host, "127.0.0.1"] : [host]) {
      const fields = {
        protocol: isTls ? "https" : "http",
        host: formatHost({ host: name, port: isDefaultPort ? undefined : port }),
        path: repository && tryOrUndefined(() => decodeURIComponent(repository)),
        username: username === ANY_USER ? undefined : username,
      };
      const found = await answers.get(JSON.stringify(fields), () => askHelpers(owner, settings, fields));
      if (found) return found;
    }
    const entry = netrc.find(({ machine }) => isTls && hostMatcher(scopeOfHost(machine)?.hosts ?? [])({ host, port }));
    return entry && { username: entry.login, value: entry.password ?? "" };
  }
  return {
    name: "git",
    placeholder: GIT_PLACEHOLDER,
    scope: { ...joined, exceptHosts, programs: GIT_PROGRAMS },
    login,
  };
}
