import { join } from "node:path";
import { tryOrUndefined } from "../common/errors.js";
import { readRegularFile } from "../common/fs/regular-files.js";

/** In home. Package managers must read these, so a sandbox shows those that exist when it is made. */
export const PACKAGE_MANAGER_FILES = [
  ".npmrc",
  ".yarnrc",
  ".yarnrc.yml",
  ".m2/settings.xml",
  ".gradle/gradle.properties",
  ".composer/auth.json",
  ".config/composer/auth.json",
  ".config/pnpm/auth.ini",
  ".config/pnpm/rc",
  ".config/pip/pip.conf",
  ".pip/pip.conf",
  ".config/uv/uv.toml",
  ".condarc",
  ".cargo/config",
  ".cargo/config.toml",
  ".gemrc",
  ".bundle/config",
  ".local/share/gem/credentials",
];

const MAX_FILE_BYTES = 256_000;

const SECRET =
  /(?:_auth(?:Token)?|npmAuth(?:Token|Ident)|password|passphrase|token|secret|key)["']?\s*[=:>]\s*["']?([^\s"'<]+)/gi;

/** A setting of Yarn 1, a URL's password, and the token in a conda channel's path. */
const OTHER_SECRETS = [
  /_(?:auth(?:Token)?|password)"?[ \t]+"?([^\s"=]+)/gi,
  /:\/\/[^\s/:@]*:([^\s/@]+)@/g,
  /\w\/t\/([\w-]{8,})/g,
];

/** The tokens and passwords in the settings of a user's package managers. */
export function packageManagerSecretsIn(home: string): string[] {
  const texts = PACKAGE_MANAGER_FILES.map(
    (name) => tryOrUndefined(() => readRegularFile(join(home, name), MAX_FILE_BYTES)) ?? "",
  );
  const values = [SECRET, ...OTHER_SECRETS].flatMap((pattern) =>
    texts.flatMap((text) => Array.from(text.matchAll(pattern), ([, value = ""]) => value)),
  );
  return values.filter((value) => !value.startsWith("${"));
}
