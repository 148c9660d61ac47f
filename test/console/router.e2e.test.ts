import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { onCleanup } from "../support/cleanup.js";
import { SOURCES, site } from "../support/daemon/site.js";
import { PATIENCE, signInUrl } from "./browser.js";
import { ask, codeIn, connectPage, socketTo } from "./page-client.js";

async function get(url, options) {
  const [response] = await once(request(url, options).end(), "response");
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

const refusalOf = async (socket) => (await once(socket, "error"))[0].message;

test("without a credential, or under another name or origin, nothing is read and nothing approved", async () => {
  const place = site({ files: SOURCES });
  const agent = await place.connect();
  const { approval_id: id, terminal } = await agent.run("rm -rf src");
  const { stdout } = await place.cli(["console", "--print"]);
  expect(stdout).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\S*#code=[\w-]{43}\n$/);
  const { origin, port } = new URL(stdout);

  for (const path of ["/", `/requests/${id}`, `/terminals/${terminal}`, "/history"]) {
    const { status, headers, body } = await get(origin + path);
    expect([status, headers["set-cookie"], headers["x-frame-options"]]).toEqual([200, undefined, "DENY"]);
    expect(headers["content-security-policy"]).toMatch(/^default-src 'none'.*frame-ancestors 'none'/);
    expect(headers["content-security-policy"]).not.toMatch(/unsafe|\*/);
    expect(body).not.toMatch(/rm -rf|req-|term-/);
  }
  for (const path of ["/socket", "/assets/console.js", "/assets/%2e%2e/site.js", "/console.json"]) {
    expect((await get(origin, { path })).status).toBe(404);
  }
  expect((await get(`${origin}/requests/${id}`, { method: "POST" })).status).toBe(405);
  for (const host of [`localhost:${port}`, `rebound.example:${port}`, "127.0.0.1", `127.0.0.1:${port}.example`]) {
    expect((await get(origin, { headers: { host } })).status).toBe(403);
    expect(await refusalOf(socketTo(origin, { headers: { host } }))).toContain("403");
  }
  for (const other of [undefined, "null", "http://127.0.0.1:1", `${origin}0`, `http://localhost:${port}`]) {
    expect(await refusalOf(socketTo(origin, { origin: other }))).toContain("403");
  }
  const approval = JSON.stringify({ n: 1, op: "answer", id, decision: "approve" });
  for (const first of [approval, "null", "{", Buffer.alloc(300_000)]) {
    const socket = socketTo(origin);
    const received = [];
    socket.on("message", (data) => received.push(data)).on("open", () => socket.send(first));
    await once(socket, "close");
    expect(received).toEqual([]);
  }
  expect(await connectPage(origin, "a guess")).toEqual({ closed: 4401, received: [] });
  expect(await place.json("approvals")).toMatchObject([{ id }]);

  const page = await connectPage(origin, codeIn(stdout));
  expect(await connectPage(origin, codeIn(stdout))).toEqual({ closed: 4401, received: [] });
  const { token, pageKey } = page.welcome;
  const stored = ["console.json", "daemon.log"].map((name) => readFileSync(join(place.gate, name), "utf8")).join();
  for (const secret of [token, pageKey, codeIn(stdout)]) expect(stored).not.toContain(secret);
  expect((await ask(page, { op: "recording", file: "../console.json", offset: 0 })).error).toContain("no such");
  expect((await ask(page, { op: "type", watch: 1, keys: "x" })).error).toContain("no longer shows");
  expect((await ask(page, { op: "unknown" })).error).toContain("Invalid");
  expect(await ask(page, { op: "answer", id, decision: "deny" })).not.toHaveProperty("error");
  expect(await place.json("approvals")).toEqual([]);
});

test("a program that keeps connections open locks no page out, and drops none that is signed in", async () => {
  const place = site();
  const [first, second] = [await signInUrl(place), await signInUrl(place)];
  const { origin, port } = new URL(first);
  const page = await connectPage(origin, codeIn(first));
  const idle = Array.from({ length: 300 }, () => connect(Number(port), "127.0.0.1").on("error", () => {}));
  onCleanup(() => void idle.map((socket) => socket.destroy()));
  await expect.poll(() => idle.filter(({ destroyed }) => destroyed).length, PATIENCE).toBeGreaterThanOrEqual(300 - 256);
  expect((await connectPage(origin, codeIn(second))).welcome).toBeDefined();
  expect(await ask(page, { op: "grants" })).toMatchObject({ value: [] });
});

test("a port in use does not stop the daemon, and console and status say what to do", async () => {
  const occupier = createServer().listen(0, "127.0.0.1");
  onCleanup(() => void occupier.close());
  await once(occupier, "listening");
  const listen = `127.0.0.1:${occupier.address().port}`;
  const place = site({ policy: `[console]\nlisten = "${listen}"\n` });
  const agent = await place.connect();
  const opened = await agent.call("terminal_open", {});
  expect([opened.status, opened.url]).toEqual(["done", undefined]);
  const refused = await place.cli(["console", "--print"]);
  expect([refused.code > 0, refused.stdout]).toEqual([true, ""]);
  for (const output of [refused.stderr, (await place.cli(["status"])).stdout]) {
    expect(output).toMatch(/another program has that port.*change console\.listen/);
  }
  await once(occupier.close(), "close");
  expect(await signInUrl(place)).toContain(`http://${listen}/`);
});

test("behind a proxy, links have its origin, and its name is accepted", async () => {
  const origin = "https://gate.example.com";
  const place = site({ policy: `[console]\nurl = "${origin}"\n` });
  const { terminal, url } = await (await place.connect()).call("terminal_open", {});
  expect(url).toBe(`${origin}/terminals/${terminal}`);
  const link = await signInUrl(place);
  expect(link.startsWith(`${origin}/`)).toBe(true);
  const { port } = JSON.parse(readFileSync(join(place.gate, "console.json"), "utf8"));
  const page = await connectPage(`http://127.0.0.1:${port}`, codeIn(link), {
    origin,
    headers: { host: "gate.example.com" },
  });
  expect(page.welcome).toBeDefined();
});

test("--reset signs every page out and changes the port, and a damaged console.json signs nobody in", async () => {
  const place = site();
  const first = await signInUrl(place);
  const page = await connectPage(new URL(first).origin, codeIn(first));
  const closed = once(page.socket, "close");
  const second = await signInUrl(place, "--reset");
  expect((await closed)[0]).toBe(4401);
  const { origin } = new URL(second);
  expect(origin).not.toBe(new URL(first).origin);
  for (const secret of [page.welcome.token, page.welcome.pageKey])
    expect((await connectPage(origin, secret)).closed).toBe(4401);

  const { welcome } = await connectPage(origin, codeIn(second));
  await place.cli(["stop"]);
  writeFileSync(join(place.gate, "console.json"), "{");
  expect((await connectPage(new URL(await signInUrl(place)).origin, welcome.pageKey)).closed).toBe(4401);
});
