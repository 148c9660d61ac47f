import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { expect } from "vitest";
import { onCleanup, shared } from "../support/cleanup.js";
import { SOURCES, site } from "../support/site.js";

/** It only has to catch a hang, also on a slow shared machine. */
export const PATIENCE = { timeout: 60_000 };

const sharedBrowser = shared(async () => {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  onCleanup(() => browser.close());
  return browser;
});

/** A browser with nothing stored. A page's error, or a breach of its content security policy, fails the test. */
export async function freshBrowser(options = {}) {
  const context = await (await sharedBrowser()).newContext(options);
  context.setDefaultTimeout(PATIENCE.timeout);
  const faults = [];
  context.on("weberror", (error) => faults.push(error.error().message));
  context.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  onCleanup(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  return Object.assign(context, { faults });
}

export const signInUrl = async ({ cli }, ...flags) => (await cli(["console", "--print", ...flags])).stdout.trim();

export const sees = (scope, text) => scope.getByText(text).first().waitFor();

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });

export const goTo = (page, section) => page.getByRole("navigation").getByRole("link", { name: section }).click();

export const screenOf = (page) => page.locator(".xterm-rows");

/** A site with an agent, and a page that is signed in to its console. */
export async function openConsole({ browser, ...options } = {}) {
  const place = site({ files: SOURCES, ...options });
  const [agent, context] = await Promise.all([place.connect(), freshBrowser(browser)]);
  const page = await context.newPage();
  const url = await signInUrl(place);
  await page.goto(url);
  await sees(page, "Nothing waits for you");
  return { ...place, agent, context, page, url, origin: new URL(url).origin };
}
