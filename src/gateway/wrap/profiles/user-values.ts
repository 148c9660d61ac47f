// What a profile's references stand for: the user's variables, and values in files that no agent can change.
import { dirname, resolve } from "node:path";
import { expandHome } from "../../../common/locations.js";
import { textAt } from "../../../common/tree-paths.js";
import type { CredentialOwner } from "../../../credentials/broker.js";
import { trustedText } from "../../../credentials/tokens/owner-files.js";
import type { Setting, SettingsFile, SettingsFiles } from "./settings-files.js";

/** `${NAME}` and `${NAME:-default}`, Gemini CLI's `$NAME`, and opencode's `{env:NAME}` and `{file:PATH}`. */
const REFERENCE = /\$\{(\w+)(?::-([^}]*))?\}|\$([A-Z_][A-Z\d_]*)$|\{env:(\w+)\}|\{file:([^}]+)\}/g;

export interface UserValue {
  readonly text: string;
  readonly variable?: string;
  readonly setting?: Setting;
  /** The files that the setting takes its text from. */
  readonly included: readonly string[];
}

export class UserValues {
  constructor(
    private readonly owner: CredentialOwner,
    private readonly files: SettingsFiles,
  ) {}

  /** The `.env` files that the client loads. */
  get dotenvs(): SettingsFile[] {
    return this.files.all.filter(({ entry, isTrusted }) => entry.format === "dotenv" && isTrusted);
  }

  variable(name: string): string | undefined {
    const values = [this.owner.env[name]?.trim(), ...this.dotenvs.map(({ tree }) => textAt(tree, [name]))];
    return values.find(Boolean);
  }

  /** With `id`, a reference that has `<id>` counts only for that key. */
  of(references: readonly string[] = [], id?: string): UserValue[] {
    return references.flatMap((reference): UserValue[] => {
      if (!reference.startsWith("$")) {
        const settings = this.files.find(reference).filter((one) => one.id === undefined || one.id === id);
        return settings.flatMap((setting) => this.#expand(setting) ?? []);
      }
      const variable = reference.slice(1);
      const text = this.variable(variable);
      return text ? [{ text, variable, included: [] }] : [];
    });
  }

  #expand(setting: Setting): UserValue | undefined {
    const { file, value } = setting;
    if (typeof value !== "string" || !value.trim()) return undefined;
    if (file.entry.secret) return { text: value.trim(), setting, included: [] };
    if (!file.isTrusted) return undefined;
    const included: string[] = [];
    let isComplete = true;
    const text = value.replace(REFERENCE, (_whole, braced, fallback, bare, named, path?: string) => {
      const other = path && resolve(dirname(file.path), expandHome(path, this.owner.home));
      if (other) included.push(other);
      const found = other
        ? trustedText(this.owner, other).trim()
        : (this.variable(braced ?? bare ?? named) ?? fallback);
      isComplete &&= !!found;
      return found ?? "";
    });
    return isComplete ? { text: text.trim(), setting, included } : undefined;
  }
}
