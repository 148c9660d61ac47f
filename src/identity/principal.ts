import { userInfo } from "node:os";

/** The daemon's sockets are private, so whoever reaches them is this user. */
export function localUser(): string {
  try {
    return userInfo().username;
  } catch {
    // Containers often run under an id that has no passwd entry.
    return `uid-${process.getuid?.()}`;
  }
}

/** Terminals, grants, limits and records belong to a principal: the OS user and the client's name. */
export const localPrincipal = (name: string): string => `${localUser()}:${name}`;
