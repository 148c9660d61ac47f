import type { ToolRequest } from "../../policy/request.js";
import { CONDITION_KEYS, type RuleDefinition } from "../../policy/rules/rule-schema.js";
import { byExposedName, type Exposed, serverOf } from "../../upstream/exposed-names.js";
import type { Prompt, Resource, Template, Tool } from "../../upstream/types.js";
import type { Client } from "../client.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call } from "../pipeline/plan.js";
import { methodRequest, toolRequest } from "./policy-requests.js";
import type { ProxiedUpstream } from "./proxied-upstream.js";
import type { Upstreams } from "./upstreams.js";

/** What a server was last seen to have, for finding whose a name or an address is. */
interface LastListed {
  prompts?: Map<string, Exposed<Prompt>>;
  resources?: readonly Resource[];
  templates?: readonly Template[];
  /** Those that its results have linked to, oldest first. */
  readonly links: Set<string>;
}

const MAX_LINKS = 1000;
/** Addresses stay as they are, so that links in results work. Only one that an earlier server also has is put under this. */
const QUALIFIED = /^upstream:\/\/([\w-]+)\/(.*)$/s;
const ABOUT_TOOL: readonly string[] = ["tool", "principal", "annotation"];

const appliesToAnyArguments = (rule: RuleDefinition): boolean =>
  [rule, rule.unless ?? []]
    .flat()
    .every((conditions) => CONDITION_KEYS.every((key) => ABOUT_TOOL.includes(key) || conditions[key] === undefined));

/** What a client is shown of its servers: every page of each, less what is withheld or always denied. */
export class UpstreamLists {
  readonly #known = new WeakMap<ProxiedUpstream, LastListed>();

  constructor(
    private readonly upstreams: Upstreams,
    private readonly pipeline: Pipeline,
  ) {}

  async tools(client: Client): Promise<Tool[]> {
    const lists = await this.#each(client, async (fronted) => {
      await fronted.server.refresh();
      return fronted.catalog
        .usable()
        .filter(([name, tool]) => !this.#isAlwaysDenied(client, toolRequest(fronted, name, tool, {})))
        .map(([name, { item }]) => ({ ...item, name }));
    });
    return lists.flatMap(([, tools]) => tools);
  }

  async prompts(client: Client): Promise<Prompt[]> {
    const lists = await this.#each(client, (fronted) => this.#promptsOf(fronted));
    return lists.flatMap(([server, prompts]) =>
      [...prompts]
        .filter(
          ([, { item }]) => !this.#isAlwaysDenied(client, methodRequest(server, { kind: "prompt", name: item.name })),
        )
        .map(([name, { item }]) => ({ ...item, name })),
    );
  }

  async resources(client: Client): Promise<Resource[]> {
    const lists = await this.#each(client, async (fronted) => {
      const resources = await fronted.server.list("resources");
      this.#knownOf(fronted).resources = resources;
      return resources.filter(
        ({ uri }) => this.#denials(client, methodRequest(fronted, { kind: "resource", uri })).length === 0,
      );
    });
    return qualified(lists, "uri");
  }

  async templates(client: Client): Promise<Template[]> {
    const lists = await this.#each(client, async (fronted) => {
      const templates = await fronted.server.list("templates");
      this.#knownOf(fronted).templates = templates;
      return this.#isAlwaysDenied(client, methodRequest(fronted, { kind: "resource", uri: "" })) ? [] : templates;
    });
    return qualified(lists, "uriTemplate");
  }

  /** Also where that cannot be told, since the client may remember one. */
  hasOutputSchema({ client, tool }: Call): boolean {
    const found = this.upstreams
      .of(client)
      .get(serverOf(tool) ?? "")
      ?.catalog.usable()
      .find(([name]) => name === tool);
    return !found || found[1].item.outputSchema !== undefined;
  }

  /** The server's own name for it. */
  async promptName(fronted: ProxiedUpstream, name: string): Promise<string | undefined> {
    return (this.#knownOf(fronted).prompts?.get(name) ?? (await this.#promptsOf(fronted)).get(name))?.item.name;
  }

  /** The one server that is asked for an address. None is asked on the off chance. */
  async ownerOf(client: Client, uri: string): Promise<{ fronted: ProxiedUpstream; uri: string } | undefined> {
    const servers = this.upstreams.of(client);
    const [, name = "", inner = ""] = QUALIFIED.exec(uri) ?? [];
    const meant = servers.get(name);
    if (meant) return { fronted: meant, uri: inner };
    const all = [...servers.values()];
    const find = (): ProxiedUpstream | undefined =>
      all.find((one) => this.#knownOf(one).resources?.some((resource) => resource.uri === uri)) ??
      all.find((one) => this.#knownOf(one).links.has(uri)) ??
      all.find((one) => this.#knownOf(one).templates?.some((template) => matchesTemplate(template, uri)));
    if (!find()) await Promise.all([this.resources(client), this.templates(client)]);
    const [only, other] = all.filter(({ server }) => server.connection?.hasResources);
    const fronted = find() ?? (other ? undefined : only);
    return fronted && { fronted, uri };
  }

  noteLink(fronted: ProxiedUpstream, uri: string): void {
    const { links } = this.#knownOf(fronted);
    const [oldest] = links.add(uri);
    if (oldest && links.size > MAX_LINKS) links.delete(oldest);
  }

  #knownOf(fronted: ProxiedUpstream): LastListed {
    const known = this.#known.get(fronted) ?? { links: new Set() };
    this.#known.set(fronted, known);
    return known;
  }

  async #promptsOf(fronted: ProxiedUpstream): Promise<Map<string, Exposed<Prompt>>> {
    const prompts = byExposedName(fronted.name, await fronted.server.list("prompts"));
    this.#knownOf(fronted).prompts = prompts;
    return prompts;
  }

  #each<Value>(
    client: Client,
    list: (fronted: ProxiedUpstream) => Promise<Value>,
  ): Promise<[ProxiedUpstream, Value][]> {
    client.reloadPolicy();
    const servers = [...this.upstreams.of(client).values()];
    return Promise.all(
      servers.map(async (fronted): Promise<[ProxiedUpstream, Value]> => [fronted, await list(fronted)]),
    );
  }

  /** The ids of the rules that deny it. One that cannot be judged is refused when it is called. */
  #denials(client: Client, request: ToolRequest): string[] {
    try {
      const { rules } = this.pipeline.judge(client, request, client.workspace);
      return rules.filter(({ decision }) => decision === "deny").map(({ id }) => id);
    } catch {
      return [];
    }
  }

  #isAlwaysDenied(client: Client, request: ToolRequest): boolean {
    return this.#denials(client, request).some((id) =>
      client.policy.rules.all.some(({ definition }) => definition.id === id && appliesToAnyArguments(definition)),
    );
  }
}

/** Its fixed pieces in their order. A pattern made from a server's template could take for ever to fail. */
function matchesTemplate({ uriTemplate }: Template, uri: string): boolean {
  const [first = "", ...rest] = uriTemplate.split(/\{[^{}]*\}/);
  const last = rest.pop();
  if (last === undefined || !uri.startsWith(first)) return uri === uriTemplate;
  let from = first.length;
  for (const piece of rest) {
    const at = uri.indexOf(piece, from);
    if (at < 0) return false;
    from = at + piece.length;
  }
  return uri.slice(from).endsWith(last);
}

function qualified<Key extends string, Item extends Record<Key, string>>(
  lists: readonly [ProxiedUpstream, readonly Item[]][],
  key: Key,
): Item[] {
  const owners = new Map<string, ProxiedUpstream>();
  return lists.flatMap(([fronted, items]) =>
    items.map((item) => {
      const address = item[key];
      if (!owners.has(address)) owners.set(address, fronted);
      const isPlain = owners.get(address) === fronted && !QUALIFIED.test(address);
      return isPlain ? item : { ...item, [key]: `upstream://${fronted.name}/${address}` };
    }),
  );
}
