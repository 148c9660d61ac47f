import { delimiter, isAbsolute, join } from "node:path";
import { exists } from "../../common/impersonation.js";
import { homeOf, locationsOf } from "../../common/locations.js";
import { agentCanChange } from "../../gateway/elevation/confiner.js";
import { readablePasswordNote } from "../../network/corporate-proxy/proxy-broker.js";
import { userProxiesOf } from "../../network/corporate-proxy/user-proxies.js";
import type { SettingsOwner } from "../../network/sources/user-files.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { formatHost } from "../../policy/network/host-pattern.js";
import type { Policy } from "../../policy/policy.js";
import type { Confinement } from "../../sandbox/confinement.js";
import type { DoctorFinding } from "./doctor-finding.js";

function ownerOf({ env, workspace }: PolicyInputs, confinement: Confinement): SettingsOwner {
  const canChange = (path: string): boolean => agentCanChange({ workspace }, { isGated: true, confinement }, path);
  const folders = env.PATH?.split(delimiter).filter(isAbsolute) ?? [];
  return {
    env,
    home: homeOf(env),
    runFolder: locationsOf(env).run,
    agentCanChange: canChange,
    trustedProgram: (name) =>
      folders.map((folder) => join(folder, name)).find((path) => exists(path) && !canChange(path)),
  };
}

const listing = (name: string, intro: string, lines: readonly string[]): DoctorFinding[] =>
  lines.length > 0 ? [{ name, status: "ok", detail: [intro, ...lines].join("\n") }] : [];

function proxyFindings(owner: SettingsOwner, { sandbox }: Confinement): DoctorFinding[] {
  const { settings, loginsInFiles } = userProxiesOf(owner);
  const lines = settings?.servers.map((server) => `${server.protocol}://${formatHost(server)} (${server.source})`);
  const bad = Object.values(settings?.routes ?? {}).flatMap((route) => (route && "badSource" in route ? [route] : []));
  const warnings = [
    ...bad.map(({ badSource }) => `${badSource} is not the URL of an HTTP, HTTPS or SOCKS proxy, so connections fail.`),
    ...(sandbox.kind === "landlock" ? [...loginsInFiles.keys()].map(readablePasswordNote) : []),
  ];
  return [
    ...listing("proxy", "The gate judges each host that is reached through:", lines ?? []),
    ...[...new Set(warnings)].map((detail): DoctorFinding => ({ name: "proxy", status: "warning", detail })),
  ];
}

/** What the network gate takes from the user's own settings. */
export async function sourceFindings(
  inputs: PolicyInputs,
  policy: Policy,
  confinement: Confinement,
): Promise<DoctorFinding[]> {
  if (!confinement.isNetworkGated) return [];
  const owner = ownerOf(inputs, confinement);
  const { packageSourcesOf } = await import("../../network/sources/package-sources.js");
  const sources = policy.level === "high" ? [] : await packageSourcesOf(owner);
  const lines = sources.map((source) => `${formatHost(source)} (${source.source})`);
  return [
    ...listing("sources", "Programs reach your package managers' sources without a question:", lines),
    ...proxyFindings(owner, confinement),
  ];
}
