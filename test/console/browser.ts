import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";
import { SOURCES, site } from "../support/site.js";

/** It only has to catch a hang, also on a slow shared machine. */
export const PATIENCE = { timeout: 60_000 };

let launched;
afterAll(async () => (await launched)?.close());

/** A browser with nothing stored. A page's error, or a breach of its content security policy, fails the test. */
export async function freshBrowser(options = {}) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  launched ??= chromium.launch({ executablePath });
  const context = await (await launched).newContext(options);
  context.setDefaultTimeout(PATIENCE.timeout);
  const faults = [];
  context.on("weberror", (error) => faults.push(error.error().message));
  context.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  onTestFinished(async () => {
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
