import { spawn } from "node:child_process";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Command } from "commander";
import { replacePrivateFile } from "../common/fs/private-files.js";
import { locationsOf } from "../common/locations.js";
import { print, printStderr } from "../common/output.js";
import { startAndCallDaemon } from "./daemon/human-client.js";

/** Any process can read another's arguments, so the browser is given a private file that redirects to the URL. */
function openInBrowser(url: string): boolean {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY } = process.env;
  const opener = BROWSER || (process.platform === "darwin" ? "open" : (DISPLAY || WAYLAND_DISPLAY) && "xdg-open");
  if (!opener) return false;
  const file = join(locationsOf(process.env).run, "open-console.html");
  const target = url.replace(/[&"]/g, encodeURIComponent);
  const page = `<!doctype html><title>ptygate</title><meta http-equiv="refresh" content="0;url=${target}">`;
  replacePrivateFile(file, page);
  const browser = spawn(opener, [pathToFileURL(file).href], { stdio: "ignore", detached: true });
  browser.on("error", () => undefined).unref();
  return browser.pid !== undefined;
}

async function openConsole(options: { print?: boolean; reset?: boolean }): Promise<void> {
  const url = await startAndCallDaemon({ op: "console", reset: options.reset });
  if (options.print) return print(url);
  // A service's sandboxes hide only the service's directories, not the user's, where the file would be.
  const { service, problems = [] } = await startAndCallDaemon({ op: "status" });
  for (const { status, detail } of problems) if (status === "failed") printStderr(detail);
  const lead = !service && openInBrowser(url) ? "Opening the console. If no page appears, open" : "Open";
  print(`${lead} this link, which signs one browser in within five minutes:\n\n  ${url}\n`);
}

export const consoleCommand = (): Command =>
  new Command("console")
    .description("open the web console")
    .option("--print", "print only a one-time sign-in URL")
    .option("--reset", "first sign every browser out, and leave a port that console.listen does not fix")
    .action(openConsole);
