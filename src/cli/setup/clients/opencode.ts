import { join } from "node:path";
import { isTable, type Table } from "../../../common/plain-object.js";
import { wordGlob } from "../../../shell/word-glob.js";
import { valueAt } from "../edits/config-document.js";
import type { Path } from "../edits/text-editor.js";
import { below, byDefault, keyIn, type Setting, set } from "../setting.js";
import { locatingSettings, type McpClient, SERVER, type SetupContext, type Site, turnedOff } from "./mcp-client.js";

const SCHEMA = "https://opencode.ai/config.json";
const SHELL_TOOL = "bash";
/** Also matches the shell tool. As a new key it comes after the user's wildcards, where `bash` keeps its place. */
const SHELL_PATTERN = "bash *";
const LAST = { isLast: true };

const NAMES = ["opencode.jsonc", "opencode.json"];

/** Strongest first, here and below. */
const projectFiles = ({ project }: Site): string[] =>
  [".opencode", ""].flatMap((folder) => NAMES.map((name) => join(project, folder, name)));

const userFiles = ({ env, home }: Site): string[] => [
  ...(env.OPENCODE_CONFIG ? [env.OPENCODE_CONFIG] : []),
  ...[...NAMES, "config.json"].map((name) => join(env.XDG_CONFIG_HOME || join(home, ".config"), "opencode", name)),
];

const matches = (pattern: string, tool: string): boolean => wordGlob([pattern]).test(tool);

/** A table as opencode merges it from all files. A key keeps its first place, and the last that matches wins. */
function merged(site: Site, ...path: Path): Table {
  const values = [...projectFiles(site), ...userFiles(site)].reverse().map((file) => valueAt(site.read(file), ...path));
  return Object.assign({}, ...values.map((value) => (typeof value === "string" ? { "*": value } : value)));
}

function shellSettings(context: SetupContext, path: Path): Setting[] {
  const { entry, read } = context;
  const table = keyIn(entry.file, ...path);
  const rules = merged(context, ...path);
  const patterns = Object.keys(rules).filter((pattern) => pattern !== SHELL_PATTERN && matches(pattern, SHELL_TOOL));
  const isOverridden = SHELL_TOOL in rules && patterns.at(-1) !== SHELL_TOOL;
  const more = { ...LAST, isMet: rules[patterns.at(-1) ?? ""] === "deny" };
  const shorthand = valueAt(read(entry.file), ...path);
  return [
    ...(typeof shorthand === "string" ? [set("shell", table, { "*": shorthand }, more)] : []),
    set("shell", below(table, SHELL_TOOL), "deny", more),
    ...(isOverridden ? [set("shell", below(table, SHELL_PATTERN), "deny", more)] : []),
  ];
}

/** An agent's own rules come after the general ones. */
function agentsWithShell(context: SetupContext): string[] {
  const isMentioned = (name: string, key: string): boolean =>
    Object.keys(merged(context, "agent", name, key)).some((pattern) => matches(pattern, SHELL_TOOL));
  return Object.keys(merged(context, "agent")).filter(
    (name) => isMentioned(name, "permission") || isMentioned(name, "tools"),
  );
}

export const opencode: McpClient = {
  title: "opencode",
  variable: /\{(env|file):/,
  note: "opencode shows no dialog. Answer requests with `ptygate approvals --watch`, or in `ptygate console`.",
  entries(site) {
    const files = projectFiles(site);
    const hasEntry = (file: string): boolean => isTable(valueAt(site.read(file), "mcp", SERVER));
    const own = files.find(hasEntry) ?? files.find((file) => site.read(file)) ?? join(site.project, "opencode.json");
    return { own: keyIn(own, "mcp", SERVER), weaker: userFiles(site).map((file) => keyIn(file, "mcp", SERVER)) };
  },
  settings(context) {
    const { entry, server, tools, read } = context;
    const rules = { ...merged(context, "tools"), ...merged(context, "permission") };
    const isOpen = (verdict: unknown): boolean => verdict === "allow" || verdict === true;
    // The catch-all is no decision about ptygate. Any narrower rule is, and stays.
    const isRestricted = (tool: string): boolean =>
      Object.entries(rules).some(([pattern, verdict]) => pattern !== "*" && matches(pattern, tool) && !isOpen(verdict));
    const allowed = tools.map((tool) => `${SERVER}_${tool}`).filter((tool) => !isRestricted(tool));
    const more = { ...LAST, isMet: isOpen(rules["*"] ?? true) };
    const schema = valueAt(read(entry.file), "$schema");
    return [
      // opencode would add this itself, and the file that `setup` made would then outlast `--remove`.
      ...(read(entry.file) === undefined || schema === SCHEMA
        ? [byDefault("loading", keyIn(entry.file, "$schema"), SCHEMA, { isMet: true })]
        : []),
      set("launch", below(entry, "type"), "local"),
      set("launch", below(entry, "command"), [server.command, ...server.args]),
      ...locatingSettings(context, "environment"),
      ...shellSettings(context, ["permission"]),
      ...agentsWithShell(context).flatMap((name) => shellSettings(context, ["agent", name, "permission"])),
      ...allowed.map((tool) => byDefault("prompts", keyIn(entry.file, "permission", tool), "allow", more)),
    ];
  },
  obstacles(context) {
    const { entry, read } = context;
    const files = projectFiles(context);
    const stronger = files.slice(0, Math.max(files.indexOf(entry.file), 0));
    const overriding = stronger.filter((file) => (valueAt(read(file), "permission", SHELL_TOOL) ?? "deny") !== "deny");
    return [
      ...(valueAt(read(entry.file), ...entry.path, "enabled") === false ? [turnedOff(entry.file, "enabled")] : []),
      ...overriding.map((file) => `permission.bash in ${file} turns its own shell back on. Remove it.`),
    ];
  },
};
