// The web console, in Chromium: how soon a request is on the page, and how soon a long history can be used.
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { locationsOf } from "../lib/common/locations.js";
import { isInstalled } from "../scripts/system-programs.js";
import { writeSampleLog } from "./audit-log-sample.js";
import { median, ms, percentile, row, timed } from "./figures.js";
import { inThrowawayHome } from "./servers.js";

const MAIN = join(import.meta.dirname, "../dist/cli/main.js");
const REQUESTS = 20;
const LOADS = 5;

/** In the page: resolves with the time of the first frame that has `selector`. */
const framedAt = (selector) =>
  new Promise((resolve) => {
    const look = () => (document.querySelector(selector) ? resolve(Date.now()) : requestAnimationFrame(look));
    requestAnimationFrame(look);
  });

async function signIn(browser, env) {
  const page = await browser.newPage();
  await page.goto(execFileSync(process.execPath, [MAIN, "console", "--print"], { env, encoding: "utf8" }).trim());
  await page.getByText("Nothing waits for you").waitFor();
  return page;
}

async function requests(browser, { workspace, env, gate }) {
  mkdirSync(join(workspace, "src"));
  for (let file = 0; file < 20; file++) writeFileSync(join(workspace, "src", `${file}.txt`), "work\n");
  const call = await gate();
  await call("terminal_run", {
    command: "git init -q . && git add . && git -c user.name=a -c user.email=a@a commit -qm a",
  });
  const page = await signIn(browser, env);
  const [shown, answered] = [[], []];
  for (let round = 0; round < REQUESTS; round++) {
    const framed = page.evaluate(framedAt, ".request.waiting");
    const startedAt = Date.now();
    answered.push(await timed(() => call("terminal_run", { command: "rm -rf src" })));
    shown.push((await framed) - startedAt);
    await page.getByRole("button", { name: "Deny" }).click();
    await page.getByText("Nothing waits for you").waitFor();
  }
  const floor = `the agent has its answer in ${ms(median(answered))}`;
  const detail = `${(median(shown) / median(answered)).toFixed(1)}x: ${floor}. Slowest ${ms(percentile(shown, 1))}`;
  row("console: a call, to its request on screen", median(shown), 100, " ms", detail);
}

async function history(browser, { env }) {
  const { records } = writeSampleLog(locationsOf(env));
  const page = await signIn(browser, env);
  const { origin } = new URL(page.url());
  async function load(path, selector) {
    const startedAt = Date.now();
    await page.goto(origin + path, { waitUntil: "commit" });
    return (await page.evaluate(framedAt, selector)) - startedAt;
  }
  const [empty, first, found] = [[], [], []];
  for (let round = 0; round < LOADS; round++) {
    empty.push(await load("/terminals", ".empty"));
    first.push(await load("/history", ".entry"));
    found.push(await load("/history?decision=deny", ".entry"));
  }
  const detail = (samples) =>
    `${(median(samples) / median(empty)).toFixed(1)}x an empty page's ${ms(median(empty))}, while the chain is verified`;
  row(`console: history of ${records} records`, median(first), 1000, " ms", detail(first));
  row("console: the same, only what was denied", median(found), 1000, " ms", detail(found));
}

export async function webConsole() {
  if (!isInstalled("chromium")) return console.log("console: skipped, since chromium is not on the PATH");
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  try {
    for (const measure of [requests, history]) await inThrowawayHome((home) => measure(browser, home));
  } finally {
    await browser.close();
  }
}
