// Bundler has the same names in its file and in its variables, and keeps a login under the name of its host.
import { scopeOfHost, scopeOfUrl } from "../token.js";
import { loginWrapping, type TokenFinder } from "../token-finder.js";

/** Bundler's own settings that have a dot in their name, as a host does. */
const OWN_SETTING = /^BUNDLE_(?:BUILD|GEM|LOCAL|MIRROR|GITHUB__HTTPS)(?:__(?!COM$|FURY__)|$)/;
/** Tells a host such as gem.example.com from those settings. */
const LOGIN = /^\w[^\s:/]*:(?!\/\/)\S+$/;

export function bundlerSetting(key: string, value: string, finder: TokenFinder): string {
  if (!key.includes("__") || (OWN_SETTING.test(key) && !LOGIN.test(value))) return finder.urls(value);
  const host = key
    .replace(/^BUNDLE_/, "")
    .replaceAll("___", "-")
    .replaceAll("__", ".")
    .toLowerCase();
  return finder.secret(key, value, scopeOfUrl(host) ?? scopeOfHost(host), loginWrapping);
}
