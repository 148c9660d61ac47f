import { join, resolve } from "node:path";
import { isTable } from "../../../common/plain-object.js";
import { variableMatcher } from "../../../policy/environment-filter.js";
import { listAt, valueAt } from "../edits/config-document.js";
import { below, byDefault, item, keyIn, set } from "../setting.js";
import { launchSettings, type McpClient, SERVER, type SetupContext, type Site, turnedOff } from "./mcp-client.js";

/** Codex does not start without a required server, and the first start includes the daemon's. */
const STARTUP_SECONDS = 60;

const userFile = ({ env, home }: Site): string => resolve(env.CODEX_HOME || join(home, ".codex"), "config.toml");
const projectFile = (project: string): string => join(project, ".codex/config.toml");

/** An entry that is tied to one workspace must not cost the other projects their shell. */
const featuresFile = (context: SetupContext): string =>
  context.workspace ? projectFile(context.workspace) : userFile(context);

export const codex: McpClient = {
  title: "Codex",
  isGlobal: true,
  note: "Start Codex in a project: it now needs ptygate, which will not take your home folder as a workspace.",
  entries: (site) => ({
    own: keyIn(userFile(site), "mcp_servers", SERVER),
    stronger: [keyIn(projectFile(site.project), "mcp_servers", SERVER)],
  }),
  settings(context) {
    const { entry, tools, read } = context;
    const user = read(userFile(context));
    const features = keyIn(featuresFile(context), "features");
    const mode = valueAt(read(entry.file), ...entry.path, "default_tools_approval_mode");
    const approved = mode === undefined || mode === "auto" || mode === "approve" ? tools : [];
    const isExcluded = variableMatcher(
      listAt(user, "shell_environment_policy", "exclude").filter((glob) => typeof glob === "string"),
    );
    const variables = context.variables().filter((name) => !isExcluded(name));
    return [
      ...launchSettings(context),
      byDefault("loading", below(entry, "required"), true),
      byDefault("loading", below(entry, "omit_tools_from"), ["deferred"]),
      byDefault("loading", below(entry, "startup_timeout_sec"), STARTUP_SECONDS, { isMet: true }),
      ...variables.map((name) => item("variables", below(entry, "env_vars"), name)),
      ...approved.map((tool) =>
        byDefault("prompts", below(entry, "tools", tool, "approval_mode"), "approve", { isMet: mode === "approve" }),
      ),
      set("shell", below(features, "shell_tool"), false, { isMet: valueAt(user, "features", "shell_tool") === false }),
      // Only older releases of Codex need this too.
      set("shell", below(features, "unified_exec"), false, { isMet: true }),
    ];
  },
  obstacles(context) {
    const { entry, project, workspace, read } = context;
    const [user, here] = [userFile(context), projectFile(project)];
    const profiles = valueAt(read(user), "profiles");
    const overrides = [
      ...(here === featuresFile(context) ? [] : [keyIn(here, "features", "shell_tool")]),
      ...Object.keys(isTable(profiles) ? profiles : {}).map((name) =>
        keyIn(user, "profiles", name, "features", "shell_tool"),
      ),
    ].filter(({ file, path }) => valueAt(read(file), ...path) === true);
    const isUntrusted =
      workspace !== undefined &&
      valueAt(read(user), "features", "shell_tool") !== false &&
      valueAt(read(user), "projects", workspace, "trust_level") !== "trusted";
    return [
      ...(valueAt(read(entry.file), ...entry.path, "enabled") === false ? [turnedOff(entry.file, "enabled")] : []),
      ...overrides.map(({ file, path }) => `${path.join(".")} in ${file} turns its own shell back on. Remove it.`),
      ...(isUntrusted ? [`Its own shell stays on in ${workspace} until you start Codex there and trust it.`] : []),
    ];
  },
};
