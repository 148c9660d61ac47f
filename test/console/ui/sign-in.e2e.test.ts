import { once } from "node:events";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { WebSocketServer } from "ws";
import { onCleanup } from "../../support/cleanup.js";
import { site } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { button, freshBrowser, openConsole, PATIENCE, sees, sharedConsole, signInUrl } from "../browser.js";
import { connectPage, connectWithLink } from "../page-client.js";

const WORKER = "onfetch = (event) => event.respondWith(fetch(event.request));";

/** Another program's web server, which records everything that it receives. */
async function otherServer(port, answer = () => {}) {
  const received = [];
  const server = createServer((request, response) => {
    received.push(request.url);
    if (request.url === "/worker.js") response.writeHead(200, { "Content-Type": "text/javascript" }).end(WORKER);
    else response.writeHead(200, { "Content-Type": "text/html" }).end("<title>other</title>");
  });
  const sockets = new WebSocketServer({ server }).on("connection", (socket) =>
    socket.on("message", (data) => {
      received.push(String(data));
      answer(socket);
    }),
  );
  await once(server.listen(port, "127.0.0.1"), "listening");
  function close() {
    for (const socket of sockets.clients) socket.terminate();
    server.close().closeAllConnections();
  }
  onCleanup(close);
  return { received, close, origin: `http://127.0.0.1:${server.address().port}` };
}

const storedIn = (page) =>
  page.evaluate(async () => ({
    values: [...Object.values(localStorage), ...Object.values(sessionStorage)],
    others: [document.cookie, ...(await indexedDB.databases())].filter(Boolean),
  }));

const openSharedConsole = sharedConsole();

describe.skipIf(lacks("chromium"))("the console's page", () => {
  test("shows nothing to a browser with no link or a used one, and signing out ends every tab", async () => {
    const { page, context, url, origin, agent } = await openSharedConsole();
    expect(page.url()).toBe(`${origin}/`);
    await agent.run("rm -rf src");
    const stranger = await (await freshBrowser()).newPage();
    await stranger.goto(origin);
    await sees(stranger, "Sign in to the console");
    await stranger.goto(url);
    await sees(stranger, "has expired or been used");
    expect(await stranger.content()).not.toContain("rm -rf");

    const tab = await context.newPage();
    await tab.goto(origin);
    await button(tab, "Approve").waitFor();
    await button(page, "Sign out").click();
    await sees(tab, "You are signed out");
    await tab.reload();
    await sees(tab, "Sign in to the console");
  });

  test.each(["stop", "SIGKILL"])("reconnects by itself after %s and a restart, and approves again", async (how) => {
    const { page, agent, cli, operate, has, origin } = await openSharedConsole();
    await agent.run("git push --force");
    await button(page, "Approve").waitFor();
    if (how === "stop") await cli(["stop"]);
    else process.kill((await operate("status")).pid, how);
    await sees(page, "The daemon cannot be reached");
    expect(await page.locator(".buttons button:enabled").count()).toBe(0);
    const held = await agent.run("rm -rf src");
    await button(page.getByRole("article", { name: held.approval_id }), "Approve").click();
    expect(await agent.confirm(held)).toMatchObject({ status: "done" });
    expect(has("src")).toBe(false);
    expect((await operate("status")).console.url).toBe(origin);
    await page.reload();
    await sees(page, "Nothing waits for you");
  });

  test("sends no credential to a program that has taken the freed port, and what that can read signs nobody in", async () => {
    const place = await openConsole();
    const { page, context, origin, cli, gate } = place;
    const sent = [];
    page.on("websocket", (socket) => socket.on("framesent", ({ payload }) => sent.push(JSON.parse(payload))));
    await cli(["stop"]);
    const other = await otherServer(new URL(origin).port, (socket) => socket.send('{"proof":"00"}'));
    await sees(page, "Another program answers at this address");
    expect(other.received.map((message) => Object.keys(JSON.parse(message)))).toEqual([["hash", "nonce"]]);
    expect(sent.filter(({ secret }) => secret)).toEqual([]);

    const otherPage = await context.newPage();
    await otherPage.goto(origin);
    const { values, others } = await storedIn(otherPage);
    expect([values.length, others]).toEqual([1, []]);
    other.close();
    expect(new URL(await signInUrl(place)).origin).toBe(origin);
    const { hash } = JSON.parse(other.received[0]);
    const { page_keys } = JSON.parse(readFileSync(join(gate, "console.json"), "utf8"));
    expect(page_keys).toMatchObject([{ hash }]);
    expect(await connectPage(origin, values[0])).toEqual({ closed: 4401, received: [] });
    for (const secret of [hash, page_keys[0].proof_key]) {
      expect(await connectPage(origin, secret, { hash })).toEqual({
        closed: 4401,
        received: [{ proof: expect.any(String) }],
      });
    }
  });

  test("has a service worker removed that another program left at its address", async () => {
    const place = site();
    const { origin } = new URL(await signInUrl(place));
    await place.cli(["stop"]);
    const other = await otherServer(new URL(origin).port);
    const page = await (await freshBrowser()).newPage();
    await page.goto(origin);
    const register = () => navigator.serviceWorker.register("/worker.js").then(() => navigator.serviceWorker.ready);
    await page.evaluate(register);
    other.close();
    await signInUrl(place);
    await page.reload();
    const workers = () => page.evaluate(async () => (await navigator.serviceWorker.getRegistrations()).length);
    await expect.poll(workers, PATIENCE).toBe(0);
  });

  test("is signed out for good when the next daemon finds its port taken", async () => {
    const place = site();
    const { cli, gate } = place;
    const link = await signInUrl(place);
    const { origin } = new URL(link);
    expect((await connectWithLink(link)).welcome.pageKey).toBeDefined();
    await cli(["stop"]);
    await otherServer(new URL(origin).port);
    expect(new URL(await signInUrl(place)).origin).not.toBe(origin);
    expect(JSON.parse(readFileSync(join(gate, "console.json"), "utf8")).page_keys).toEqual([]);
  });

  test("cannot be framed, read or connected to from another origin", async () => {
    const { origin, context, page } = await openSharedConsole();
    await page.goto((await otherServer(0)).origin);
    const reach = (target) =>
      Promise.all([
        fetch(target).then(
          () => "read",
          () => "refused",
        ),
        new Promise((resolve) => {
          const socket = new WebSocket(`${target.replace("http", "ws")}/socket`);
          socket.onopen = () => resolve("open");
          socket.onerror = () => resolve("refused");
        }),
      ]);
    expect(await page.evaluate(reach, origin)).toEqual(["refused", "refused"]);
    const frame = (src) =>
      new Promise((onload) => document.body.append(Object.assign(document.createElement("iframe"), { src, onload })));
    await page.evaluate(frame, origin);
    await expect.poll(() => page.frames()[1].url(), PATIENCE).toMatch(/^chrome-error:/);
    // The browser reports the refused frame as a policy violation, which is the expected result here.
    expect(context.errors.splice(0).filter((error) => !error.includes("frame-ancestors"))).toEqual([]);
  });

  test("is opened through a private file, so that no argument contains the code", async () => {
    const { cli, root, gate } = site();
    const opener = join(root, "opener");
    writeFileSync(opener, `#!/bin/sh\nprintf %s "$*" > "${root}/given"\n`, { mode: 0o755 });
    await cli(["console"], { env: { BROWSER: opener } });
    const file = join(gate, "run/open-console.html");
    await expect.poll(() => readFileSync(join(root, "given"), "utf8"), PATIENCE).toBe(`file://${file}`);
    expect(statSync(file).mode & 0o077).toBe(0);
    const page = await (await freshBrowser()).newPage();
    await page.goto(`file://${file}`, { waitUntil: "commit" });
    await sees(page, "Nothing waits for you");
  });
});
