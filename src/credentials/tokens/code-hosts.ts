// Where gh and glab send their tokens.
import { joinScopes, scopeOfUrl, type TokenScope } from "./token.js";

export const GITHUB = "github.com";

/** The programs that speak HTTP for git. */
export const GIT_PROGRAMS = /^(?:git-remote-https?|git-lfs)$/;

/** A short name with no password is only a user's, whose password a helper has. */
export const GIT_URL_LOGIN = /:\/\/(?:[^\s/@:]*:[^\s/@]+|[^\s/@]{20,})@/;

export const isEnterprise = (host: string): boolean => host !== GITHUB && !host.endsWith(".ghe.com");

/** All kinds of programs download from github.com itself, and only git needs a token there. */
export function githubScopes(host: string): (TokenScope | undefined)[] {
  const own = scopeOfUrl(`https://${host}`);
  const apis = joinScopes(...["api", "uploads"].map((name) => scopeOfUrl(`https://${name}.${host}`)));
  return [own && !isEnterprise(host) ? { ...own, programs: GIT_PROGRAMS } : own, apis];
}

export const gitlabScopes = (host: string): (TokenScope | undefined)[] => [
  scopeOfUrl(host.includes("://") ? host : `https://${host}`),
];
