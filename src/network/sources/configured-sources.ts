import { hostname } from "node:os";
import { dirname } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import type { PackageSource } from "../../policy/facts.js";
import type { Setting } from "./formats.js";
import type { InstalledPrograms } from "./installed-programs.js";
import { PACKAGE_MANAGERS, type Place } from "./places.js";
import { destinationsIn, goUrls } from "./url-destinations.js";
import type { UserFiles } from "./user-files.js";

export interface ConfiguredSource extends PackageSource {
  /** The package manager and the key or variable, such as `npm registry`. */
  readonly setting: string;
}

type FoundSetting = Setting & { readonly source: string };

function pathsOf(pattern: string, files: UserFiles, programs: InstalledPrograms): string[] {
  const [, name, rest] = /^<(\w+)>(.*)$/.exec(pattern) ?? [];
  if (!name) return files.find(pattern);
  const program = programs.find(name);
  return program ? files.findIn(dirname(program.real), rest ?? "") : [];
}

function settingsIn(place: Place, files: UserFiles, programs: InstalledPrograms): FoundSetting[] {
  const paths = new Set(place.paths.flatMap((pattern) => pathsOf(pattern, files, programs)));
  return [...paths].flatMap((source) =>
    // The package manager itself reports a file that does not parse.
    (tryOrUndefined(() => place.format(files.read(source))) ?? []).flatMap(({ key, value: written }) => {
      const value = files.expand(written);
      const other = place.refersTo?.({ key, value });
      if (other) return settingsIn(other, files, programs);
      return (place.keys?.test(key) ?? true) ? [{ key, value, source }] : [];
    }),
  );
}

/** A sandbox resolves these names to loopback itself, so the gate sees a connection to `localhost`. */
function loopbackNames(files: UserFiles): Set<string> {
  const hosts = files.find("/etc/hosts").map((path) => files.read(path));
  const entries = hosts.join().match(/^[ \t]*(?:127\.[\d.]+|::1)[ \t][^#\n]*/gm) ?? [];
  return new Set([hostname(), ...entries].join(" ").toLowerCase().split(/\s+/));
}

/** The sources that the client's variables and the user's and system's files name. It starts no program. */
export function configuredSources(files: UserFiles, programs: InstalledPrograms): ConfiguredSource[] {
  const variables = Object.entries(files.env).map(([key, value = ""]) => ({ key, value, source: `$${key}` }));
  const found = PACKAGE_MANAGERS.flatMap((manager) =>
    [
      ...variables.filter(({ key }) => manager.variables?.test(key)),
      ...manager.places.flatMap((place) => settingsIn(place, files, programs)),
    ].flatMap(({ key, value, source }) =>
      destinationsIn(manager.name === "go" ? goUrls(key, value) : value).map((destination) => ({
        ...destination,
        source,
        setting: `${manager.name} ${key}`,
      })),
    ),
  );
  const local = loopbackNames(files);
  return found.map((source) => (local.has(source.host) ? { ...source, host: "localhost" } : source));
}
