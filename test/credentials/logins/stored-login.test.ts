import {
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmdirSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { claimsOf, standInFor } from "../../../src/credentials/logins/jwt.js";
import { StoredLogin } from "../../../src/credentials/logins/stored-login.js";
import { scratchFolder } from "../../support/scratch.js";

const LAYOUT = { access: ["login", "access"], refresh: ["login", "refresh"], expires: ["login", "expires"] };
const EXPIRED = { access: "a1", refresh: "r1", expires: 1 };
const FRESH = { access: "a9", refresh: "r9", expires: 4e12 };
const ANSWER = { access_token: "a2", refresh_token: "r2", expires_in: 600 };
const jwt = (claims) => `e30.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.signature`;

function stored(login, renew = async () => ANSWER, layout = LAYOUT) {
  const file = join(scratchFolder(), "auth.json");
  const write = (value, more) => writeFileSync(file, JSON.stringify({ other: "kept", login: value, ...more }));
  write(login);
  const [lock, spent] = [`${file}.lock`, []];
  const ask = (token) => {
    spent.push(token);
    return renew(write);
  };
  const open = (path = file) => new StoredLogin(path, layout, [lock], ask);
  return { file, lock, spent, write, open, read: () => JSON.parse(readFileSync(file, "utf8")) };
}

test("a valid token is read anew each time, and not refreshed", async () => {
  const { open, write, spent } = stored(FRESH);
  const login = open();
  expect(await login.accessToken()).toBe("a9");
  write({ ...FRESH, access: "a10" });
  expect(await login.accessToken()).toBe("a10");
  write(undefined);
  expect(await login.accessToken()).toBeUndefined();
  expect(spent).toEqual([]);
});

test("several runs spend a refresh token once, and the private file keeps all else", async () => {
  const { open, spent, read, file } = stored(EXPIRED);
  const [one, other] = [open(), open()];
  expect(await Promise.all([one, one, other].map((login) => login.accessToken()))).toEqual(["a2", "a2", "a2"]);
  expect(spent).toEqual(["r1"]);
  expect(read()).toMatchObject({ other: "kept", login: { access: "a2", refresh: "r2" } });
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(readdirSync(dirname(file))).toEqual(["auth.json"]);
});

test("it waits for a client that holds the lock, and takes that client's token", async () => {
  const { open, spent, write, lock } = stored(EXPIRED);
  mkdirSync(lock);
  const token = open().accessToken();
  write(FRESH);
  rmdirSync(lock);
  expect([await token, spent]).toEqual(["a9", []]);
});

test("a dead client's lock is taken over", async () => {
  const { open, lock } = stored(EXPIRED);
  mkdirSync(lock);
  utimesSync(lock, 1, 1);
  expect(await open().accessToken()).toBe("a2");
});

test.each([
  ["another login", FRESH, "a9"],
  ["a logout", undefined, undefined],
])("%s during the request stands", async (_what, login, expected) => {
  const { open, read } = stored(EXPIRED, async (write) => {
    write(login);
    return ANSWER;
  });
  expect(await open().accessToken()).toBe(expected);
  expect(read().login).toEqual(login);
});

test("a client without a lock that refreshed first is followed", async () => {
  const { open } = stored(EXPIRED, async (write) => {
    write(FRESH);
    throw new Error("reused");
  });
  expect(await open().accessToken()).toBe("a9");
});

test("a refusal leaves the file alone, and is not repeated at once", async () => {
  const { open, read, spent } = stored(EXPIRED, () => Promise.reject(new Error("status 500")));
  const login = open();
  await expect(login.accessToken()).rejects.toThrow("status 500");
  await expect(login.accessToken()).rejects.toThrow("status 500");
  expect([read().login, spent]).toEqual([EXPIRED, ["r1"]]);
});

test("an answer that could not be stored is stored later, with no second request", async () => {
  const login = stored(EXPIRED, async () => {
    writeFileSync(login.file, "{");
    return ANSWER;
  });
  await expect(login.open().accessToken()).rejects.toThrow("damaged");
  login.write(EXPIRED);
  expect(await login.open().accessToken()).toBe("a2");
  expect([login.read().login.refresh, login.spent]).toEqual(["r2", ["r1"]]);
});

test("a refresh token that does not rotate stays, and so does a symlink to the file", async () => {
  const { open, read, file } = stored(EXPIRED, async () => ({ access_token: "a2" }));
  symlinkSync(file, `${file}.link`);
  await open(`${file}.link`).accessToken();
  expect(read().login).toMatchObject({ access: "a2", refresh: "r1" });
});

test("a file that cannot be replaced, as a mounted one, still gets the new tokens", async () => {
  const { open, read, file } = stored({ ...EXPIRED, access: "long".repeat(100) });
  mkdirSync(`${file}.ptygate-${process.pid}.tmp`);
  expect(await open().accessToken()).toBe("a2");
  expect(read()).toMatchObject({ other: "kept", login: { access: "a2", refresh: "r2" } });
});

test("a hard link to the file does not keep the spent token", async () => {
  const { open, file } = stored(EXPIRED);
  linkSync(file, `${file}.link`);
  await open().accessToken();
  expect(JSON.parse(readFileSync(`${file}.link`, "utf8")).login.refresh).toBe("r2");
});

test("a JWT says when it expires", async () => {
  const layout = { ...LAYOUT, expires: undefined };
  const [valid, expired] = [jwt({ exp: 4e9 }), jwt({ exp: 1 })];
  expect(await stored({ access: valid, refresh: "r1" }, undefined, layout).open().accessToken()).toBe(valid);
  expect(await stored({ access: expired, refresh: "r1" }, undefined, layout).open().accessToken()).toBe("a2");
});

test("a JWT's stand-in has its claims and no signature, and outlasts a refresh", () => {
  const [first, second] = [1, 2].map((at) => standInFor(jwt({ plan: "pro", exp: at, iat: at, jti: at }), "stand_in"));
  expect(first).toBe(second);
  expect(first).toMatch(/\.stand_in$/);
  expect(claimsOf(first)).toEqual({ plan: "pro", exp: 4_102_444_800 });
});
