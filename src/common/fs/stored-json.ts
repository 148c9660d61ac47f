import type { z } from "zod";
import { type ErrorText, GateError, messageOf, systemCodeOf, tryOrUndefined } from "../errors.js";
import { runAsRoot } from "../impersonation.js";
import { replacePrivateFile } from "./private-files.js";
import { readRegularFile } from "./regular-files.js";

interface StoredJsonOptions<T> {
  readonly version: number;
  /** The member that stores the version. By default, `version`. */
  readonly versionKey?: string;
  /** Every member except the version. */
  readonly schema: z.ZodType<T>;
  /** By earlier version: the schema that reads it as today's content. */
  readonly migrations?: Readonly<Record<number, z.ZodType<T>>>;
  /** A service accesses its own files as root. Set this if a client can choose the path, so that its rights apply. */
  readonly usesCallerRights?: boolean;
  /** A larger file counts as damaged. */
  readonly maxBytes?: number;
  readonly indent?: number;
  readonly finalNewline?: boolean;
}

/**
 * One versioned JSON format that outlives the daemon, in a file or in a tmux option. An unknown version counts as
 * damaged. All calls are synchronous, so they are safe under impersonation.
 */
export class StoredJson<T extends object> {
  constructor(private readonly options: StoredJsonOptions<T>) {}

  withVersion(content: T): object {
    const { versionKey = "version", version } = this.options;
    return { [versionKey]: version, ...content };
  }

  serialize(content: T): string {
    const { indent, finalNewline = true } = this.options;
    return JSON.stringify(this.withVersion(content), null, indent) + (finalNewline ? "\n" : "");
  }

  /** The content of a decoded JSON value, or undefined if it is damaged. */
  parse(value: unknown): T | undefined {
    const { versionKey = "version", version, schema, migrations } = this.options;
    const stored: unknown = Object(value)[versionKey];
    if (typeof stored !== "number") return undefined;
    return (stored === version ? schema : migrations?.[stored])?.safeParse(value).data;
  }

  /** Undefined if the file is missing. Throws if it is damaged or unreadable, with `advice` as a `bad_config` error. */
  read(file: string, advice?: Pick<ErrorText, "what" | "next">): T | undefined {
    try {
      const text = this.access(() => readRegularFile(file, this.options.maxBytes ?? Number.POSITIVE_INFINITY));
      const content = this.parse(tryOrUndefined(() => JSON.parse(text)));
      if (!content) throw new Error("The file is damaged, or from a newer ptygate");
      return content;
    } catch (error) {
      if (systemCodeOf(error) === "ENOENT") return undefined;
      throw advice ? new GateError("bad_config", { ...advice, why: `${messageOf(error)}.` }) : error;
    }
  }

  /** For data that is safe to lose: a damaged or unreadable file counts as missing. */
  tryRead(file: string): T | undefined {
    return tryOrUndefined(() => this.read(file));
  }

  /** Replaces the file atomically, with mode 600. */
  write(file: string, content: T): void {
    this.access(() => replacePrivateFile(file, this.serialize(content)));
  }

  private access<Result>(work: () => Result): Result {
    return this.options.usesCallerRights ? work() : runAsRoot(work);
  }
}
