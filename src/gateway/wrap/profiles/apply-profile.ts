// Prepares one run of a known client: its private state, its variables, and what its sandbox must show and hide.
import { basename } from "node:path";
import { GateError, tryOrUndefined } from "../../../common/errors.js";
import type { Token } from "../../../credentials/tokens/token.js";
import { variableFilter, variableMatcher } from "../../../policy/environment-filter.js";
import { shippedDocument } from "../../../policy/host/shipped-files.js";
import { presetFile } from "../../../policy/load/shipped.js";
import type { VariableLists } from "../../../policy/policy.js";
import { showCaches } from "./code-caches.js";
import { installationOf } from "./installation.js";
import { OpenFolder } from "./open-folder.js";
import type { AgentProfile } from "./profile-schema.js";
import { ProfileSetup, type ProfileSite } from "./profile-site.js";
import { otherClientsSecretPaths, secretPathsOf } from "./secret-paths.js";
import { Services } from "./services.js";
import { SettingsFiles } from "./settings-files.js";
import { privateRootOf, showFolder, stateFoldersOf } from "./state-folders.js";
import { undoSetup } from "./undo-setup.js";
import { UserValues } from "./user-values.js";

const SECRET_NAME = /KEY|TOKEN(?!S)|SECRET|PASS|CREDENTIAL|HEADERS|CONTENT/i;

export interface AppliedProfile extends Readonly<ProfileSetup> {
  /** It has the private folders, and the agent must not write in it directly. */
  readonly root: string;
  /** The real paths of the packages that the client is installed in. */
  readonly packages: readonly string[];
  readonly args: readonly string[];
  readonly tokens: readonly Token[];
  readonly hosts: readonly string[];
  withPlaceholders(text: string): string;
  /** To be called once the agent has ended. */
  finish(): void;
}

function refuseOutsideCommand({ process, title }: AgentProfile, args: readonly string[]): void {
  const command = process.outside.find((words) => words.split(" ").every((word, at) => args[at] === word));
  if (!command || args.some((word) => ["status", "--help", "-h"].includes(word))) return;
  throw new GateError("invalid", {
    what: "Nothing was started.",
    why: `A wrapped ${title} can change neither your login nor its own installation, which \`${command}\` does.`,
    next: "Run the same command without `ptygate wrap`.",
  });
}

/** Dropping the flag would give the client more than the user has asked for. */
function refuseOwnSandbox({ process: { sandbox_flag }, title }: AgentProfile, args: readonly string[]): void {
  if (!sandbox_flag) return;
  const pairs = args.flatMap((word, at) => (word.startsWith("-") ? args.slice(at, at + 2).join(" ") : []));
  const [flag] = pairs.flatMap((pair) => new RegExp(sandbox_flag).exec(pair)?.[0] ?? []);
  if (!flag) return;
  throw new GateError("invalid", {
    what: "Nothing was started.",
    why: `\`${flag}\` turns on the sandbox of ${title}, which cannot start inside ptygate's.`,
    next: "Leave it out. To keep files as they are, list them in paths.read_only.",
  });
}

function noticesOf({ notice = [] }: AgentProfile, values: UserValues): string[] {
  return notice
    .filter(({ when, equals }) => values.of(when).some(({ text }) => equals?.includes(text) ?? true))
    .map(({ say }) => say);
}

/** The client's own variables that only level high would drop, and those of a `.env` that is now hidden. */
function passedVariables(
  { owner }: ProfileSite,
  { process }: AgentProfile,
  values: UserValues,
): Record<string, string> {
  const isPassed = variableMatcher(process.pass);
  const { env: preset } = shippedDocument(presetFile("medium")).value as { env: VariableLists };
  const isKept = variableFilter({ ...owner.policy.settings.env, preset });
  const names = [owner.env, ...values.dotenvs.map(({ tree }) => tree)].flatMap((table) => Object.keys(table));
  const passed = names.filter((name) => isPassed(name) && isKept(name) && !SECRET_NAME.test(name));
  return Object.fromEntries(passed.map((name) => [name, values.variable(name) ?? ""]));
}

/** `file` is the client's program, and `args` the words after it. */
export function applyProfile(
  site: ProfileSite,
  profile: AgentProfile,
  file: string,
  args: readonly string[],
): AppliedProfile {
  refuseOutsideCommand(profile, args);
  refuseOwnSandbox(profile, args);
  const setup = new ProfileSetup();
  const root = privateRootOf(site, profile.name);
  const folders = stateFoldersOf(site, profile, root);
  const files = new SettingsFiles(site, profile, folders);
  files.assertReadable();
  const values = new UserValues(site.owner, files);
  files.narrow();
  Object.assign(setup.env, passedVariables(site, profile, values), profile.process.env);
  setup.notices.push(...noticesOf(profile, values));
  const added = undoSetup(site, profile, files);
  // With --profile, `file` may be a script that starts the client by its usual name.
  const names = profile.programs.includes(basename(file)) ? [file] : [file, ...profile.programs];
  const installations = names.flatMap((name) => installationOf(site, name) ?? []);
  const packages = installations.map((one) => one.root);
  const services = new Services(site.owner, profile, files, values, setup, packages);
  if (!services.hasModel && setup.notices.length === 0) {
    const next = `If it asks for one, leave it and run \`${profile.process.login_command}\` outside ptygate.`;
    setup.notices.push(`No API key or login file of ${profile.title} was found. ${next}`);
  }

  const shared = [...folders.values()].flatMap((folder) => {
    const copies = files.all.flatMap(({ copy }) => (copy?.folder === folder ? copy.name : []));
    return showFolder(site, root, folder, copies, setup);
  });
  showCaches(site, root, setup);
  files.writeCopies(root);
  setup.hide.push(...secretPathsOf(folders, files), ...otherClientsSecretPaths(site, profile, root));
  for (const [name, value] of Object.entries(setup.env)) setup.env[name] = services.withPlaceholders(value);
  setup.read.push(root, ...installations.flatMap(({ paths }) => paths));
  return {
    ...setup,
    root,
    args: [...(profile.process.args ?? []), ...added, ...args],
    packages,
    tokens: services.tokens,
    hosts: [...services.hosts],
    withPlaceholders: (text) => services.withPlaceholders(text),
    // The client would follow a symlink there later, outside the sandbox.
    finish: () => {
      for (const path of shared) tryOrUndefined(() => OpenFolder.with(path, (folder) => folder.sweep()));
    },
  };
}
