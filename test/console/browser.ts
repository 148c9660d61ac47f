import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { expect } from "vitest";
import { onCleanup, shared } from "../support/cleanup.js";
import { humanSocketIn } from "../support/daemon/operator.js";
import { SOURCES, site } from "../support/daemon/site.js";
import { writeFiles } from "../support/scratch.js";

/** It only has to catch a hang, also on a slow shared machine. */
export const PATIENCE = { timeout: 60_000 };

/** Each window would preload Chromium's own UI pages and a spare renderer, which is a third of a test page's cost. */
const UNUSED_FEATURES =
  "SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,InitialWebUI";

const sharedChromium = shared(async () => {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", `--disable-features=${UNUSED_FEATURES}`],
  });
  onCleanup(() => browser.close());
  return browser;
});

/** A browser context with nothing stored. A page error, or a violation of the content security policy, fails the test. */
export async function freshBrowser(options = {}) {
  const context = await (await sharedChromium()).newContext(options);
  context.setDefaultTimeout(PATIENCE.timeout);
  const errors = [];
  context.on("weberror", (error) => errors.push(error.error().message));
  context.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && errors.push(line.text()));
  onCleanup(async () => {
    await context.close();
    expect(errors).toEqual([]);
  });
  return Object.assign(context, { errors });
}

export const signInUrl = async ({ cli }, ...flags) => (await cli(["console", "--print", ...flags])).stdout.trim();

export const sees = (scope, text) => scope.getByText(text).first().waitFor();

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });

export const goTo = (page, section) => page.getByRole("navigation").getByRole("link", { name: section }).click();

export const screenOf = (page) => page.locator(".xterm-rows");

async function signedInPage(place, browser, args) {
  const operate = humanSocketIn(join(place.gate, "run"));
  const opening = freshBrowser(browser).then((context) => context.newPage());
  const [agent, page] = await Promise.all([place.connect({ args }), opening]);
  const url = await operate("console");
  await page.goto(url);
  await sees(page, "Nothing waits for you");
  return { ...place, operate, agent, context: page.context(), page, url, origin: new URL(url).origin };
}

/** A site with an agent, and a page that is signed in to its console. */
export const openConsole = ({ browser, ...options } = {}) =>
  signedInPage(site({ files: SOURCES, ...options }), browser);

/** Like `openConsole`, but a file's tests take turns on one daemon, each with its own workspace, agent and `records`. */
export function sharedConsole(options) {
  const sharedSite = shared(() => site(options));
  return async ({ files = SOURCES, browser } = {}) => {
    const place = sharedSite();
    const workspace = mkdtempSync(join(place.home, "project-"));
    writeFiles(workspace, files);
    const opened = await signedInPage(place, browser, ["--workspace", workspace]);
    const earlier = place.records().length;
    const has = (name) => existsSync(join(workspace, name));
    return { ...opened, workspace, has, records: () => place.records().slice(earlier) };
  };
}
