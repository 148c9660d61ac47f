import { type SettingsOwner, UserFiles } from "../sources/user-files.js";
import { PROXY_VARIABLE, proxiesInFiles } from "./proxies-in-files.js";
import {
  type BadProxy,
  type CorporateProxySettings,
  type ProxyServer,
  parseProxyUrl,
  userInfoOf,
} from "./proxy-server.js";

export interface UserProxies {
  /** Undefined if the user has no proxy. */
  readonly settings?: CorporateProxySettings;
  /** The changes to a gated sandbox's variables. Undefined removes one. */
  readonly env: Readonly<Record<string, string | undefined>>;
  /** By path, the `user:password@` texts of each file that has any. */
  readonly loginsInFiles: ReadonlyMap<string, readonly string[]>;
}

const ROUTE_VARIABLE = /^(https?|all)_proxy$/i;

const CA_FILES = [
  ...["$NODE_EXTRA_CA_CERTS", "$SSL_CERT_FILE", "$CURL_CA_BUNDLE"],
  ...["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"],
];

/**
 * Only the client's variables send every program through a proxy. One that a file names may serve only apt, or be
 * switched on by hand, so it is used by the programs that connect to it. `root` is where the system's files are.
 */
export function userProxiesOf(owner: SettingsOwner, root = "/"): UserProxies {
  const files = new UserFiles(owner, root);
  const routeOf = (name: string): ProxyServer | BadProxy | undefined => {
    const set = [name, name.toUpperCase()].find((one) => files.env[one]?.trim());
    return set ? (parseProxyUrl(files.env[set] ?? "", `$${set}`) ?? { badSource: `$${set}` }) : undefined;
  };
  const [http, https, all] = ["http_proxy", "https_proxy", "all_proxy"].map(routeOf);
  const variablesOf = (env: SettingsOwner["env"]): [string, string][] =>
    Object.entries(env).flatMap(([name, value]) => (value && PROXY_VARIABLE.test(name) ? [[name, value]] : []));
  const inFiles = proxiesInFiles(files);
  const servers = [
    ...variablesOf(files.env).flatMap(([name, value]) => parseProxyUrl(value, `$${name}`) ?? []),
    ...inFiles.map(({ server }) => server),
  ];

  const loginsInFiles = new Map<string, string[]>();
  for (const { server, userInfo } of inFiles.filter(({ server }) => server.login?.password)) {
    loginsInFiles.set(server.source, [...(loginsInFiles.get(server.source) ?? []), userInfo]);
  }
  const env = Object.fromEntries(
    variablesOf(owner.env).map(([name, value]) => [
      name,
      ROUTE_VARIABLE.test(name) ? undefined : value.replace(userInfoOf(value), ""),
    ]),
  );
  if (servers.length === 0 && !http && !https && !all) return { env, loginsInFiles };
  const settings: CorporateProxySettings = {
    routes: { http: http ?? all, https: https ?? all, other: https ?? all ?? http },
    noProxy: files.env.no_proxy || files.env.NO_PROXY || "",
    // Of two that name the same address, the one with a login is used.
    servers: servers.sort((one, other) => Number(!one.login) - Number(!other.login)),
    caFiles: CA_FILES.flatMap((pattern) => files.find(pattern)),
  };
  return { settings, env, loginsInFiles };
}
