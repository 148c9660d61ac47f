import { readdirSync } from "node:fs";
import { join } from "node:path";
import { tryOrUndefined } from "../../../common/errors.js";
import { createRedactor } from "../../../redact/redactor.js";
import { listAt, valueAt } from "../edits/config-document.js";
import { below, byDefault, item, keyIn } from "../setting.js";
import { geminiMayStrip } from "./gemini-variables.js";
import { launchSettings, type McpClient, SERVER, type Site, turnedOff } from "./mcp-client.js";

const SHELL_TOOL = "run_shell_command";
/** Gemini CLI reads a project's policies only if its settings name them. `tools.exclude` is deprecated. */
const POLICY = ".gemini/policies/ptygate.toml";
const USER_POLICIES = "~/.gemini/policies";
/** The lowest and highest: any rule of the user's beats our allow, and none brings the shell back. */
const PRIORITY = { allow: 0, deny: 999 };
/** Plan mode stays read-only. */
const MODES = ["default", "autoEdit", "yolo"];

const userFolder = ({ env, home }: Site): string => join(env.GEMINI_CLI_HOME || home, ".gemini");
const userFile = (site: Site): string => join(userFolder(site), "settings.json");
const projectFile = ({ project }: Site): string => join(project, ".gemini/settings.json");

const looksSecret = (value = ""): boolean =>
  /:\/\/[^\s/]*:[^\s/]*@/.test(value) || createRedactor([]).masksFor(value).length > 0;

function userDeniesShell(site: Site): boolean {
  const folder = join(userFolder(site), "policies");
  const names = tryOrUndefined(() => readdirSync(folder))?.filter((name) => name.endsWith(".toml")) ?? [];
  const isDenial = ({ toolName, decision, priority, denyMessage, ...conditions }: Record<string, unknown>): boolean =>
    [toolName].flat().includes(SHELL_TOOL) && decision === "deny" && Object.keys(conditions).length === 0;
  return names.some((name) => listAt(site.read(join(folder, name)), "rule").some((rule) => isDenial(Object(rule))));
}

export const gemini: McpClient = {
  title: "Gemini CLI",
  variable: /\$[{\w]/,
  note: "Gemini CLI uses these settings once you trust this folder. Until then it has its own shell, and no ptygate.",
  entries: (site) => ({
    own: keyIn(projectFile(site), "mcpServers", SERVER),
    weaker: [keyIn(userFile(site), "mcpServers", SERVER)],
  }),
  settings(context) {
    const { entry, env, project, tools, read } = context;
    const [user, own] = [read(userFile(context)), read(projectFile(context))];
    const inBoth = (...path: string[]): unknown[] => [user, own].flatMap((file) => listAt(file, ...path));
    const blocked = inBoth("security", "environmentVariableRedaction", "blocked");
    const variables = context
      .variables()
      .filter((name) => (geminiMayStrip(name) || looksSecret(env[name])) && !blocked.includes(name));
    const rules = keyIn(join(project, POLICY), "rule");
    // In the user's own file, a relative path would load that name from every project.
    const policy = projectFile(context) === userFile(context) ? rules.file : POLICY;
    const paths = keyIn(projectFile(context), "policyPaths");
    // Any `policyPaths` replaces the user's folder, so that is named too, unless the user had replaced it already.
    const readsUserFolder = inBoth("policyPaths").every((path) => path === policy || path === USER_POLICIES);
    const keepsUserFolder = readsUserFolder || listAt(own, "policyPaths").includes(USER_POLICIES);
    const isShellOff = {
      isMet: inBoth("tools", "exclude").includes(SHELL_TOOL) || (keepsUserFolder && userDeniesShell(context)),
    };
    const isTrusted = { isMet: valueAt(read(entry.file), ...entry.path, "trust") === true };
    const allow = { mcpName: SERVER, toolName: tools, decision: "allow", priority: PRIORITY.allow, modes: MODES };
    return [
      ...launchSettings(context),
      ...variables.map((name) => byDefault("variables", below(entry, "env", name), `\${${name}:-}`)),
      ...(keepsUserFolder ? [item("shell", paths, USER_POLICIES, { isMet: true })] : []),
      item("shell", paths, policy, isShellOff),
      item("prompts", paths, policy, isTrusted),
      item("shell", rules, { toolName: SHELL_TOOL, decision: "deny", priority: PRIORITY.deny }, isShellOff),
      item("prompts", rules, allow, isTrusted),
    ];
  },
  obstacles: (site) =>
    [projectFile(site), userFile(site)].flatMap((file) => {
      const omits = (path: string[], isOurs: (name: unknown) => boolean): string[] =>
        listAt(site.read(file), ...path).length > 0 && !listAt(site.read(file), ...path).some(isOurs)
          ? [
              `${path.join(".")} in ${file} leaves ptygate out, so the agent has no terminal. Add it, or remove the list.`,
            ]
          : [];
      return [
        ...(listAt(site.read(file), "mcp", "excluded").includes(SERVER) ? [turnedOff(file, "mcp.excluded")] : []),
        ...omits(["mcp", "allowed"], (name) => name === SERVER),
        ...omits(["tools", "core"], (name) => typeof name === "string" && name.startsWith(`mcp_${SERVER}_`)),
      ];
    }),
};
