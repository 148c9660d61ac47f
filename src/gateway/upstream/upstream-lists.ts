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

type ServerList<Item> = { readonly server: string; readonly items: readonly Item[] };

/** URIs stay unchanged, so that links in results work. Only one that an earlier server also lists gets this prefix. */
const QUALIFIED = /^upstream:\/\/([\w-]+)\/(.*)$/s;
const ARGUMENT_FREE_KEYS: readonly string[] = ["tool", "principal", "annotation"];

const appliesToAnyArguments = (rule: RuleDefinition): boolean =>
  [rule, rule.unless ?? []]
    .flat()
    .every((conditions) =>
      CONDITION_KEYS.every((key) => ARGUMENT_FREE_KEYS.includes(key) || conditions[key] === undefined),
    );

/** What a client is shown of its servers: every page of each list, without what is withheld or always denied. */
export class UpstreamLists {
  constructor(
    private readonly upstreams: Upstreams,
    private readonly pipeline: Pipeline,
  ) {}

  async tools(client: Client): Promise<Tool[]> {
    const lists = await this.#each(client, async (proxied) => {
      await proxied.server.refresh();
      return proxied.catalog
        .usable()
        .filter(([name, tool]) => !this.#isAlwaysDenied(client, toolRequest(proxied, name, tool, {})))
        .map(([name, { item }]) => ({ ...item, name }));
    });
    return lists.flatMap(({ items }) => items);
  }

  async prompts(client: Client): Promise<Prompt[]> {
    const lists = await this.#each(client, async (proxied) =>
      [...(await this.#promptsOf(proxied))].flatMap(([name, { item }]) => {
        const request = methodRequest(proxied, { kind: "prompt", name: item.name });
        return this.#isAlwaysDenied(client, request) ? [] : { ...item, name };
      }),
    );
    return lists.flatMap(({ items }) => items);
  }

  async resources(client: Client): Promise<Resource[]> {
    const lists = await this.#each(client, async (proxied) => {
      const resources = await proxied.server.list("resources");
      proxied.listed.resources = resources;
      return resources.filter(
        ({ uri }) => this.#denials(client, methodRequest(proxied, { kind: "resource", uri })).length === 0,
      );
    });
    return qualified(lists, "uri");
  }

  async templates(client: Client): Promise<Template[]> {
    const lists = await this.#each(client, async (proxied) => {
      const templates = await proxied.server.list("templates");
      proxied.listed.templates = templates;
      return this.#isAlwaysDenied(client, methodRequest(proxied, { kind: "resource", uri: "" })) ? [] : templates;
    });
    return qualified(lists, "uriTemplate");
  }

  /** Also true for an unknown tool, since the client may remember a schema for it. */
  hasOutputSchema({ client, tool }: Call): boolean {
    const found = this.upstreams
      .of(client)
      .get(serverOf(tool) ?? "")
      ?.catalog.usable()
      .find(([name]) => name === tool);
    return !found || found[1].item.outputSchema !== undefined;
  }

  /** The server's own name for a prompt. */
  async promptName(proxied: ProxiedUpstream, name: string): Promise<string | undefined> {
    return (proxied.listed.prompts?.get(name) ?? (await this.#promptsOf(proxied)).get(name))?.item.name;
  }

  /** The one server that is asked for a URI. Servers are never tried in turn. */
  async ownerOf(client: Client, uri: string): Promise<{ server: string; uri: string } | undefined> {
    const servers = this.upstreams.of(client);
    const [, name = "", inner = ""] = QUALIFIED.exec(uri) ?? [];
    if (servers.has(name)) return { server: name, uri: inner };
    const all = [...servers.values()];
    const find = (): ProxiedUpstream | undefined =>
      all.find(({ listed }) => listed.resources?.some((resource) => resource.uri === uri)) ??
      all.find(({ links }) => links.has(uri)) ??
      all.find(({ listed }) => listed.templates?.some((template) => matchesTemplate(template, uri)));
    if (!find()) await Promise.all([this.resources(client), this.templates(client)]);
    const [only, other] = all.filter(({ server }) => server.connection?.hasResources);
    const proxied = find() ?? (other ? undefined : only);
    return proxied && { server: proxied.name, uri };
  }

  async #promptsOf(proxied: ProxiedUpstream): Promise<Map<string, Exposed<Prompt>>> {
    const prompts = byExposedName(proxied.name, await proxied.server.list("prompts"));
    proxied.listed.prompts = prompts;
    return prompts;
  }

  #each<Item>(client: Client, list: (proxied: ProxiedUpstream) => Promise<Item[]>): Promise<ServerList<Item>[]> {
    client.reloadPolicy();
    const servers = [...this.upstreams.of(client).values()];
    return Promise.all(servers.map(async (proxied) => ({ server: proxied.name, items: await list(proxied) })));
  }

  /** The ids of the rules that deny it. A request that cannot be judged is refused when it is called. */
  #denials(client: Client, request: ToolRequest): string[] {
    try {
      const { rules } = this.pipeline.judge.request(client, request, client.workspace);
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

/** Finds the template's fixed pieces in order. A regex made from a server's template could backtrack catastrophically. */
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

function qualified<Key extends string, Item extends Record<Key, string>>(lists: ServerList<Item>[], key: Key): Item[] {
  const owners = new Map<string, string>();
  return lists.flatMap(({ server, items }) =>
    items.map((item) => {
      const uri = item[key];
      if (!owners.has(uri)) owners.set(uri, server);
      const isPlain = owners.get(uri) === server && !QUALIFIED.test(uri);
      return isPlain ? item : { ...item, [key]: `upstream://${server}/${uri}` };
    }),
  );
}
