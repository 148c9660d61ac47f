// The CAs that the user's own programs trust.
import { join } from "node:path";
import { sha256 } from "../../../common/digests.js";
import { tryOrUndefined } from "../../../common/errors.js";
import { replacePrivateFile } from "../../../common/fs/private-files.js";
import { readRegularFile } from "../../../common/fs/regular-files.js";
import { exists } from "../../../common/impersonation.js";
import { namesIn, realPathOf } from "../../../sandbox/disk.js";
import type { CredentialOwner } from "../../broker.js";
import type { GitSetting } from "../git/git-settings.js";
import { globalNpmrcPaths, NPMRC_PATHS, type NpmSetting, npmSettingsIn } from "../npm-settings.js";
import { pathOf, trustedText } from "../owner-files.js";
import { certificatesIn } from "./pem.js";

const MAX_BUNDLE_BYTES = 4_000_000;
const MAX_FOLDER_FILES = 1000;

/** Debian, Fedora, openSUSE and Alpine. */
export const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

/** Each names a file that replaces a program's list. These are always set, since some programs bring their own list. */
export const BUNDLE_VARIABLES = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "REQUESTS_CA_BUNDLE",
  "PIP_CERT",
  "CARGO_HTTP_CAINFO",
  "AWS_CA_BUNDLE",
  "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];
/** These would override the others, so they are changed if the user has set them. */
export const OVERRIDING_VARIABLES = [
  "GIT_SSL_CAINFO",
  "NIX_SSL_CERT_FILE",
  "npm_config_cafile",
  "NPM_CONFIG_CAFILE",
  "HTTPLIB2_CA_CERTS",
  "CODEX_CA_CERTIFICATE",
  "CONDA_SSL_VERIFY",
  "BUNDLE_SSL_CA_CERT",
  "YARN_HTTPS_CA_FILE_PATH",
];
/** Each names a file that adds to a program's list. */
export const EXTRA_VARIABLES = ["NODE_EXTRA_CA_CERTS", "DENO_CERT"];

export const certificatesOf = (paths: readonly string[]): string[] => [
  ...new Set(
    [...new Set(paths)].flatMap((path) =>
      certificatesIn(tryOrUndefined(() => readRegularFile(path, MAX_BUNDLE_BYTES)) ?? ""),
    ),
  ),
];

export const isGitAuthority = ([key]: GitSetting): boolean => /^http\.(?:.*\.)?sslcainfo$/.test(key);

/** Those of the user's npmrc and of the global ones. */
const npmSettingsOf = (owner: CredentialOwner): NpmSetting[] => [
  ...npmSettingsIn(owner, ...NPMRC_PATHS),
  ...globalNpmrcPaths(owner).flatMap((path) => npmSettingsIn(owner, path)),
];

export class UserAuthorities {
  readonly #npmFiles: readonly string[];
  readonly #files: readonly string[];
  readonly #inline: readonly string[];

  constructor(
    private readonly owner: CredentialOwner,
    gitSettings: readonly GitSetting[],
  ) {
    const npm = npmSettingsOf(owner);
    const npmFiles = npm.flatMap(([key, value]) => (key === "cafile" ? value : []));
    this.#inline = npm.flatMap(([key, value]) =>
      /^ca(?:\[\])?$/.test(key) ? certificatesIn(value.replaceAll("\\n", "\n")) : [],
    );
    this.#npmFiles = npmFiles;
    const pip = trustedText(owner, "$PIP_CONFIG_FILE", "~/.config/pip/pip.conf", "~/.pip/pip.conf", "/etc/pip.conf");
    const cargo = trustedText(owner, "$CARGO_HOME/config.toml", "~/.cargo/config.toml");
    const patterns = [
      ...SYSTEM_BUNDLES.filter(exists).slice(0, 1),
      ...[...BUNDLE_VARIABLES, ...OVERRIDING_VARIABLES, ...EXTRA_VARIABLES].map((name) => `$${name}`),
      ...npmFiles,
      ...gitSettings.filter(isGitAuthority).map(([, value]) => value),
      ...Array.from(
        `${pip}\n${cargo}`.matchAll(/^\s*(?:cert|cainfo)\s*=\s*["']?([^"'\n]*[^"'\s])/gm),
        ([, path = ""]) => path,
      ),
    ];
    this.#files = patterns.flatMap((pattern) => pathOf(owner, pattern) ?? []);
  }

  /** Whether an npmrc names CAs other than those in these real paths. npm then ignores NODE_EXTRA_CA_CERTS. */
  hasNpmAuthoritiesBeyond(paths: readonly string[]): boolean {
    return this.#inline.length > 0 || this.#npmFiles.some((file) => !paths.includes(realPathOf(file) ?? file));
  }

  /** For the sandbox, where the agent decides what to trust anyway. */
  all(): string[] {
    return [...certificatesOf(this.#files), ...this.#inline];
  }

  /** Writes those that decide whether a host gets a token, and returns the file. None is the agent's to change. */
  writeRoots(): string {
    const { owner } = this;
    const folders = (owner.env.SSL_CERT_DIR ?? "").split(":").filter((folder) => folder.startsWith("/"));
    const inFolders = folders.flatMap((folder) =>
      namesIn(folder)
        .filter((name) => /^[\da-f]{8}\.\d+$/.test(name))
        .slice(0, MAX_FOLDER_FILES)
        .map((name) => join(folder, name)),
    );
    const trusted = [...this.#files, ...inFolders].filter((path) => !owner.agentCanChange(path));
    const text = [...certificatesOf(trusted), ...this.#inline].join("");
    const file = join(owner.runFolder, `token-roots-${sha256(text).slice(0, 16)}.pem`);
    if (!exists(file)) replacePrivateFile(file, text);
    return file;
  }
}
