// Makes a sandbox's programs trust the broker's CA, besides all that they trusted before.

import { constants, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { tryOrUndefined } from "../../../common/errors.js";
import { openRegularFile, withDescriptor } from "../../../common/fs/regular-files.js";
import { realPathsOf } from "../../../sandbox/disk.js";
import type { BrokerSite } from "../../broker.js";
import type { GitSetting } from "../git/git-settings.js";
import type { Interception } from "../interception.js";
import { pathOf } from "../owner-files.js";
import type { SandboxSetup } from "../sandbox-setup.js";
import { authorityIn } from "./authority.js";
import { certificatesInStore, javaTrustStore } from "./java-trust-store.js";
import { lastResult } from "./last-result.js";
import { derOf } from "./pem.js";
import {
  BUNDLE_VARIABLES,
  certificatesOf,
  EXTRA_VARIABLES,
  isGitAuthority,
  OVERRIDING_VARIABLES,
  SYSTEM_BUNDLES,
  UserAuthorities,
} from "./user-authorities.js";

const BUNDLE = "ca-bundle.pem";
const JAVA_STORE = "cacerts";

const lastJavaStore = lastResult<Buffer>();

function trustInJava(site: BrokerSite, setup: SandboxSetup, bundle: readonly string[]): void {
  const { owner, zones } = site;
  const java = realPathsOf([owner.trustedProgram("java") ?? []].flat()).map((path) => dirname(dirname(path)));
  const homes = [pathOf(owner, "$JAVA_HOME") ?? [], ...java].flat();
  const options = site.given?.env.JAVA_TOOL_OPTIONS ?? owner.env.JAVA_TOOL_OPTIONS ?? "";
  const chosen = /-Djavax\.net\.ssl\.trustStore=(\/\S+)/.exec(options)?.[1];
  const usual = homes.flatMap((home) => ["lib", "jre/lib"].map((lib) => join(home, lib, "security/cacerts")));
  const stores = [...new Set(realPathsOf(chosen ? [chosen] : usual))].filter((path) => zones.accessAt(path) === "read");
  if (homes.length === 0) return;
  const read = (path: string): Buffer | undefined =>
    tryOrUndefined(() => withDescriptor(openRegularFile(path, constants.O_RDONLY), (file) => readFileSync(file)));
  const contents = stores.map((path) => read(path) ?? Buffer.alloc(0));
  const store = lastJavaStore([...contents.map((bytes) => bytes.toString("latin1")), ...bundle].join("\n"), () => {
    const all = [...contents.flatMap(certificatesInStore), ...bundle.map(derOf)];
    return javaTrustStore([...new Map(all.map((der) => [der.toString("latin1"), der])).values()]);
  });
  const inside = setup.write(JAVA_STORE, store);
  // Java announces this variable each time that it starts, so a mount is better.
  if (site.hasMounts && !chosen && stores.length > 0) for (const path of stores) setup.replace(path, JAVA_STORE);
  else {
    const added = `-Djavax.net.ssl.trustStore="${inside}" -Djavax.net.ssl.trustStorePassword=changeit`;
    setup.env.JAVA_TOOL_OPTIONS = `${options} ${added}`.trim();
  }
}

async function trustInSandbox(
  site: BrokerSite,
  setup: SandboxSetup,
  certificate: string,
  user: UserAuthorities,
  gitSettings: readonly GitSetting[],
): Promise<void> {
  const owner = { ...site.owner, env: { ...site.owner.env, ...site.given?.env } };
  const filesOf = (names: readonly string[]): string[] => names.flatMap((name) => pathOf(owner, `$${name}`) ?? []);
  const system = [...new Set(realPathsOf(SYSTEM_BUNDLES))];
  const fallback = system.length > 0 ? [] : (await import("node:tls")).rootCertificates.map((pem) => `${pem}\n`);
  const given = site.given
    ? certificatesOf(filesOf([...BUNDLE_VARIABLES, ...OVERRIDING_VARIABLES].filter((name) => site.given?.env[name])))
    : [];
  const certificates = [certificate, ...user.all(), ...given, ...fallback];
  const bundle = setup.write(BUNDLE, certificates.join(""));
  // Node parses this file at each start, so it has no more than it must.
  const extra = setup.write("ca-extra.pem", [certificate, ...certificatesOf(filesOf(EXTRA_VARIABLES))].join(""));
  for (const name of EXTRA_VARIABLES) setup.env[name] = extra;
  for (const name of [...BUNDLE_VARIABLES, ...OVERRIDING_VARIABLES.filter((one) => filesOf([one]).length > 0)])
    setup.env[name] = bundle;
  for (const key of new Set(["http.sslcainfo", ...gitSettings.filter(isGitAuthority).map(([name]) => name)]))
    setup.gitConfig.push([key, bundle]);
  // For programs that read no variable, or were started without any.
  const replaced = site.hasMounts ? system.filter((path) => site.zones.accessAt(path) === "read") : [];
  for (const path of replaced) setup.replace(path, BUNDLE);
  // Only if it must be, since the variable also overrides a project's own `cafile`.
  if (user.hasNpmAuthoritiesBeyond(replaced)) setup.env.npm_config_cafile = bundle;
  trustInJava(
    site,
    setup,
    certificates.filter((pem) => pem.startsWith("-----BEGIN CERTIFICATE")),
  );
}

export interface Trust {
  /** For the proxy. */
  files(): Pick<Interception, "authorityFile" | "rootsFile">;
}

export async function startTrust(
  site: BrokerSite,
  setup: SandboxSetup,
  gitSettings: readonly GitSetting[],
): Promise<Trust> {
  const { file: authorityFile, certificate } = await authorityIn(site.owner.runFolder);
  const user = new UserAuthorities(site.owner, gitSettings);
  await trustInSandbox(site, setup, certificate, user, gitSettings);
  let rootsFile: string | undefined;
  return {
    files() {
      rootsFile ??= user.writeRoots();
      return { authorityFile, rootsFile };
    },
  };
}
