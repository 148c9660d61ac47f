// Looks up the host's users through the name service (getent), so that LDAP and SSSD users are found too.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { GateError } from "../common/errors.js";
import { type Account, runAsRoot } from "../common/impersonation.js";
import { childStdio } from "../common/process/children.js";

const LOOKUP_TIMEOUT_MS = 10_000;
const GETENT_NOT_FOUND = 2;
const env = { PATH: "/usr/bin:/bin:/run/current-system/sw/bin" };

export const USER_NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_.@$\\ -]{0,127}$/u;

async function runLookup(program: string, ...args: string[]): Promise<string | undefined> {
  const stdio = childStdio("ignore", "pipe", "ignore");
  const child = runAsRoot(() => spawn(program, args, { stdio, env, cwd: "/", timeout: LOOKUP_TIMEOUT_MS }));
  const [output, [code]] = await Promise.all([child.stdout ? text(child.stdout) : "", once(child, "close")]);
  if (code === 0) return output.trim();
  if (program === "getent" && code === GETENT_NOT_FOUND) return undefined;
  throw new GateError("unavailable", { what: "The host's users cannot be looked up just now.", next: "Try again." });
}

const getent = async (table: "passwd" | "group", key: string | number): Promise<string[] | undefined> =>
  (await runLookup("getent", table, "--", String(key)))?.split(":");

/** By name or by id. */
export async function findAccount(user: string | number): Promise<Account | undefined> {
  const [name, , uid, gid, , home, shell] = (await getent("passwd", user)) ?? [];
  // getent treats an all-digit name as a uid.
  if (!name || !USER_NAME.test(name) || (typeof user === "string" && user !== name)) return undefined;
  const groups = Uint32Array.from((await runLookup("id", "-G", "--", name))?.split(" ") ?? [], Number);
  return { name, uid: Number(uid), gid: Number(gid), groups, home: home || "/", shell: shell || "/bin/sh" };
}

/** Whether a role list in the policy includes this user: by name, by `@group`, or with `*`. */
export async function isListed({ name, groups }: Account, entries: readonly string[]): Promise<boolean> {
  if (entries.includes("*") || entries.includes(name)) return true;
  const groupLookups = entries.filter((entry) => entry.startsWith("@")).map((entry) => getent("group", entry.slice(1)));
  return (await Promise.all(groupLookups)).some((fields) => fields && groups.includes(Number(fields[2])));
}
