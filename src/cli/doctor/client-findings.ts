import { existsSync, realpathSync } from "node:fs";
import { isAbsolute } from "node:path";
import { messageOf, tryOrUndefined } from "../../common/errors.js";
import type { Environment } from "../../common/locations.js";
import { readClientFile } from "../setup/client-file.js";
import { CLIENT_NAMES, type ClientName } from "../setup/client-names.js";
import { CLIENTS, contextOf, entryAt, hasEntryAt, obstaclesOf, siteOf } from "../setup/client-setup.js";
import { SERVER, type Site } from "../setup/clients/mcp-client.js";
import { ConfigDocument } from "../setup/edits/config-document.js";
import { argumentsFromEntry, launchOf, MAIN } from "../setup/server-entry.js";
import { isSatisfied, type Purpose, type Setting } from "../setup/setting.js";
import type { DoctorFinding } from "./doctor-finding.js";

const MAX_NAMED_VARIABLES = 8;

type Problem = Pick<DoctorFinding, "status" | "detail">;

const warning = (detail: string): Problem => ({ status: "warning", detail });

/** Throws if the file does not parse. */
const assertParses = (file: string): void => void new ConfigDocument(file, readClientFile(file) ?? "");

function pathProblems(entry: unknown, file: string): Problem[] {
  const paths = launchOf(entry)?.program.filter((word) => isAbsolute(word)) ?? [];
  const gone = paths.filter((path) => !existsSync(path));
  if (gone.length > 0)
    return gone.map((path) => ({ status: "failed", detail: `${file} has a stale path: ${path} does not exist.` }));
  const other = paths.find((path) => path.endsWith("cli/main.js") && realpathSync(path) !== realpathSync(MAIN));
  return other ? [warning(`${file} starts another copy of ptygate, ${other}.`)] : [];
}

const nameOf = ({ mode, path, value }: Setting): string =>
  mode === "item" && typeof value === "string" ? value : (path.at(-1) ?? "");

function settingProblems(missing: readonly Setting[], { env }: Site, keepsShell?: boolean): Problem[] {
  const lacking = (purpose: Purpose, effect: string): string | undefined => {
    const first = missing.find((setting) => setting.purpose === purpose);
    return first && `${effect}. ${first.file} lacks the setting for ${nameOf(first)}.`;
  };
  const names = missing
    .filter(({ purpose }) => purpose === "variables")
    .map(nameOf)
    .filter((name) => env[name] !== undefined);
  const more = names.length > MAX_NAMED_VARIABLES ? ` and ${names.length - MAX_NAMED_VARIABLES} more` : "";
  const shell = keepsShell ? "can run commands without asking" : "is on";
  return [
    lacking("shell", `Its own shell ${shell}, and goes around the gate`),
    lacking("loading", "It may start without ptygate's tools"),
    lacking("prompts", "It asks before ptygate's own tools, and refuses them when headless"),
    names.length > 0 &&
      `It keeps these variables from terminals: ${names.slice(0, MAX_NAMED_VARIABLES).join(", ")}${more}.`,
  ].flatMap((detail) => (detail ? [warning(detail)] : []));
}

function problemsOf(name: ClientName, site: Site): Problem[] {
  const client = CLIENTS[name];
  const { own, stronger = [], weaker = [] } = client.entries(site);
  // A file that does not parse is our business only if it names ptygate.
  if (tryOrUndefined(() => readClientFile(own.file))?.includes(SERVER)) assertParses(own.file);
  const used = [...stronger, own, ...weaker].find((location) => hasEntryAt(site, location));
  if (!used) return [];

  const entry = entryAt(site, used);
  const context = contextOf(client, site, [], used);
  const settings = client.settings(context);
  for (const file of new Set(settings.map(({ file }) => file))) if (file !== used.file) assertParses(file);
  const isLocal = argumentsFromEntry(entry) !== undefined;
  const missing = settings.filter(
    (one) => !one.isMet && !isSatisfied(site.read(one.file), one) && (isLocal || one.purpose === "shell"),
  );
  const fix = isLocal
    ? `Run \`ptygate setup ${name} --write\`${client.isGlobal ? "" : " in the project"}.`
    : `\`ptygate setup ${name}\` prints the settings to add.`;
  const fixable = [...pathProblems(entry, used.file), ...settingProblems(missing, site, client.keepsShell)];
  const problems = [
    ...fixable.map(({ status, detail }) => ({ status, detail: `${detail}\n${fix}` })),
    ...(fixable.length > 0 ? obstaclesOf(client, context) : (client.obstacles?.(context) ?? [])).map(warning),
  ];
  const shell = client.keepsShell ? "Only its Configure Tools shows if its own shell is off" : "Its own shell is off";
  return problems.length > 0 ? problems : [{ status: "ok", detail: `${used.file} starts ptygate. ${shell}.` }];
}

/** Only about the clients that have an entry for ptygate, in this project or in the user's files. */
export function clientFindings(project: string, env: Environment): DoctorFinding[] {
  const site = siteOf(project, env);
  return CLIENT_NAMES.flatMap((name) => {
    let problems: Problem[];
    try {
      problems = problemsOf(name, site);
    } catch (error) {
      problems = [warning(`${messageOf(error).trim()}\nThen run \`ptygate setup ${name} --write\`.`)];
    }
    return problems.map(({ status, detail }) => ({ name, status, detail: `${CLIENTS[name].title}: ${detail}` }));
  });
}
