// A service runs as root and serves other users. It does each user's work with that user's ids, so that the kernel,
// and no check in ptygate, decides where a path leads and what may be read, written, started or signalled.

import { createHook, executionAsyncResource } from "node:async_hooks";
import { accessSync, statSync } from "node:fs";
import type { Socket } from "node:net";
import { tryOrUndefined } from "./errors.js";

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

/** Changes the ids of this thread only. Node's own calls change every thread's, and other threads write the audit log. */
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
  if (!credentials) throw new Error("only a service can impersonate a user");
  if (account) credentials.become(account.uid, account.gid, account.groups);
  else credentials.becomeService();
  current = account;
}

/** After this call, every callback and continuation runs as the user under which it was registered. */
export function enableImpersonation(given: ThreadCredentials): void {
  credentials = given;
  const outer: (Account | undefined)[] = [];
  // A connection is accepted before its server's callback runs, but must still get that server's user.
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
 * Runs `work`, and every callback that it schedules, as `account`. Node's thread pool stays root, so such work must
 * open files only by synchronous calls. On a user's own daemon there is no account, and this changes nothing.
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

/** For access to the service's own files while it impersonates a user. */
export const runAsRoot = <T>(work: () => T): T => runAsUser(undefined, work);

/** A proxy whose members run as `account` for any caller. The nested objects named in `inner` are bound too. */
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

/** The user under which the promise was created. */
export const accountOfPromise = (promise: Promise<unknown>): Account | undefined => (promise as Resource)[ACCOUNT];

/** On a service, the peer's uid (SO_PEERCRED). Node exposes a socket's descriptor only through its handle. */
export const peerUidOf = (socket: Socket): number | undefined =>
  credentials?.peerUser(Reflect.get(socket, "_handle")?.fd ?? -1);

/** Replaces accessSync, which checks the real uid instead of the effective one. */
export function mayAccess(path: string, mode: number): boolean {
  if (credentials) return credentials.mayAccess(path, mode);
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

/** Replaces existsSync, which checks the real uid instead of the effective one. */
export const exists = (path: string): boolean =>
  tryOrUndefined(() => statSync(path, { throwIfNoEntry: false })) !== undefined;
