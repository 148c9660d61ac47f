import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ifVisible } from "../common/processes.js";

/** Package managers must read these, so no sandbox hides them. */
const FILES = [
  ".npmrc",
  ".yarnrc.yml",
  ".m2/settings.xml",
  ".gradle/gradle.properties",
  ".composer/auth.json",
  ".config/composer/auth.json",
];

const SECRET =
  /(?:_auth(?:Token)?|npmAuth(?:Token|Ident)|password|passphrase|token|secret|key)["']?\s*[=:>]\s*["']?([^\s"'<]+)/gi;

/** The tokens and passwords in the settings of a user's package managers. */
export function registrySecretsIn(home: string): string[] {
  const texts = FILES.map((name) => ifVisible(() => readFileSync(join(home, name), "utf8")) ?? "");
  const values = texts.flatMap((text) => Array.from(text.matchAll(SECRET), ([, value = ""]) => value));
  return values.filter((value) => !value.startsWith("${"));
}
