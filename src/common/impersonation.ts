// A service is root, and serves other users. Whatever it does for one, it does with that user's rights: the kernel,
// not a check of ours, then decides what a path leads to and what may be read, written, started or signalled.

import { createHook, executionAsyncResource } from "node:async_hooks";
import { accessSync, statSync } from "node:fs";
import type { Socket } from "node:net";

export interface Account {
  readonly name: string;
  readonly uid: number;
  readonly gid: number;
  readonly groups: Uint32Array;
  readonly home: string;
  readonly shell: string;
}

const NOBODY_ID = 65_534;

/** For work that touches the disk and is for no user in particular. */
export const NOBODY: Account = {
  name: "nobody",
  uid: NOBODY_ID,
  gid: NOBODY_ID,
  groups: Uint32Array.of(NOBODY_ID),
  home: "/nonexistent",
  shell: "/bin/sh",
};

/** The ids of this thread alone. Node's own calls change those of every thread, and the log is written by others. */
export interface ThreadCredentials {
  become(uid: number, gid: number, groups: Uint32Array): void;
  becomeService(): void;
  /** As access(2), for the effective user. */
  mayAccess(path: string, mode: number): boolean;
  peerUser(descriptor: number): number | undefined;
}

const ACCOUNT = Symbol("account");
type Resource = { [ACCOUNT]?: Account };

let credentials: ThreadCredentials | undefined;
let current: Account | undefined;

function switchTo(account: Account | undefined): void {
  if (account === current) return;
  if (!credentials) throw new Error("only a service acts for another user");
  if (account) credentials.become(account.uid, account.gid, account.groups);
  else credentials.becomeService();
  current = account;
}

/** From here on, every callback and continuation runs with the rights under which it was set up. */
export function enableImpersonation(given: ThreadCredentials): void {
  credentials = given;
  const outer: (Account | undefined)[] = [];
  // A connection is accepted ahead of its server's callback, and must have that server's rights all the same.
  const servers = new Map<number, Account | undefined>();
  const collected = new FinalizationRegistry((id: number) => servers.delete(id));
  createHook({
    init(id, type, trigger, resource: Resource): void {
      resource[ACCOUNT] = outer.length === 0 && servers.has(trigger) ? servers.get(trigger) : current;
      if (type !== "PIPESERVERWRAP" && type !== "TCPSERVERWRAP") return;
      servers.set(id, current);
      collected.register(resource, id);
    },
    before(): void {
      outer.push(current);
      switchTo((executionAsyncResource() as Resource)[ACCOUNT]);
    },
    after: (): void => switchTo(outer.pop()),
  }).enable();
}

/**
 * Does `work`, and all that follows from it, with the rights of `account`. Node's thread pool stays root, so such work
 * opens files only by synchronous calls. On a user's own daemon there is no account, and this changes nothing.
 */
export function runAsUser<T>(account: Account | undefined, work: () => T): T {
  const before = current;
  switchTo(account);
  try {
    return work();
  } finally {
    switchTo(before);
  }
}

/** For the service's own files, in the midst of work for a user. */
export const runAsRoot = <T>(work: () => T): T => runAsUser(undefined, work);

/** `target`, whose members have the rights of `account` whoever calls them. So have those of its parts named in `inner`. */
export function bindToUser<T extends object>(
  account: Account | undefined,
  target: T,
  inner: readonly string[] = [],
): T {
  if (!credentials) return target;
  return new Proxy(target, {
    get(_target, key): unknown {
      const value = runAsUser(account, () => Reflect.get(target, key));
      if (typeof value === "function")
        return (...args: unknown[]) => runAsUser(account, () => value.apply(target, args));
      return value && inner.includes(String(key)) ? bindToUser(account, value) : value;
    },
  });
}

export const impersonatedAccount = (): Account | undefined => current;

/** For whom it was made. */
export const accountOfPromise = (promise: Promise<unknown>): Account | undefined => (promise as Resource)[ACCOUNT];

/** On a service, the id of the user at the other end. Node gives a socket's descriptor only through its handle. */
export const peerUidOf = (socket: Socket): number | undefined =>
  credentials?.peerUser(Reflect.get(socket, "_handle")?.fd ?? -1);

/** In place of accessSync, which asks about the real user. */
export function mayAccess(path: string, mode: number): boolean {
  if (credentials) return credentials.mayAccess(path, mode);
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

/** In place of existsSync, which asks about the real user. */
export function exists(path: string): boolean {
  try {
    return statSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch {
    return false;
  }
}
