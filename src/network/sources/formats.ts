// Package managers' file formats, each flattened to a list of settings.
import { parseXml, XmlElement } from "@rgrove/parse-xml";
import { parse as parseToml } from "smol-toml";
import { parse as parseYaml } from "yaml";
import { isTable } from "../../common/plain-object.js";

/** `key` is the path of sections or elements, joined by dots. A list gives one setting for each item. */
export interface Setting {
  readonly key: string;
  readonly value: string;
}

/** Takes text with LF line ends and no BOM. May throw on a syntax error. */
export type Format = (text: string) => Setting[];

const keyIn = (parent: string, name: string): string => (parent ? `${parent}.${name}` : name);
const unquote = (text: string): string => text.replace(/^(["'])(.*)\1$/, "$2");
const withoutComment = (line: string): string => line.replace(/(^|\s)[#;].*/, "").trimEnd();

function flatten(value: unknown, key = ""): Setting[] {
  if (typeof value === "string") return [{ key, value }];
  if (Array.isArray(value)) return value.flatMap((item) => flatten(item, key));
  return isTable(value) ? Object.entries(value).flatMap(([name, inner]) => flatten(inner, keyIn(key, name))) : [];
}

export const json: Format = (text) => flatten(JSON.parse(text));
export const toml: Format = (text) => flatten(parseToml(text));
export const yaml: Format = (text) => flatten(parseYaml(text, { logLevel: "error", uniqueKeys: false }));

function flattenElement({ name, attributes, children, text }: XmlElement, parent: string): Setting[] {
  const key = keyIn(parent, name);
  const elements = children.filter((child) => child instanceof XmlElement);
  return [
    ...flatten({ ...attributes }, key),
    ...(elements.length > 0 ? elements.flatMap((child) => flattenElement(child, key)) : flatten(text.trim(), key)),
  ];
}

export const xml: Format = (text) => {
  const { root } = parseXml(text.trimStart(), { ignoreUndefinedEntities: true });
  return root ? flattenElement(root, "") : [];
};

/**
 * What npmrc, .yarnrc, pip.conf, Go's env file, dnf's repositories and Java's properties have in common. No one library
 * reads them all: a key ends at `=`, `: ` or a space, and pip and dnf continue a list on indented lines.
 */
export const ini: Format = (text) => {
  const settings: Setting[] = [];
  let section = "";
  for (const indented of text.split("\n").map(withoutComment)) {
    const line = indented.trimStart();
    const [, header] = /^\[(.*)\]$/.exec(line) ?? [];
    const [, name, value = ""] = /^([^\s=]+?)(?:\s*=|:\s|:$|\s)(.*)$/.exec(line) ?? [];
    const previous = settings.at(-1);
    if (header !== undefined) section = header;
    else if (previous && /^\s+[\w+]+:\/\//.test(indented)) settings.push({ key: previous.key, value: line });
    else if (name) settings.push({ key: keyIn(section, unquote(name)), value: unquote(value.trim()) });
  }
  return settings;
};

export const dnfRepositories: Format = (text) => {
  const settings = ini(text);
  const sectionOf = ({ key }: Setting): string => key.slice(0, key.lastIndexOf("."));
  const disabled = settings.filter(({ key, value }) => key.endsWith(".enabled") && /^(0|no|false|off)$/i.test(value));
  const sections = new Set(disabled.map(sectionOf));
  return settings.filter((setting) => !sections.has(sectionOf(setting)));
};

/** One source a line, as in apk's repositories and apt's mirror lists. */
export const lines: Format = (text) => flatten(text.split("\n").map(withoutComment));

export const aptList: Format = (text) =>
  flatten(text.split("\n").map((line) => /^\s*deb(?:-src)?\s+(?:\[[^\]]*\]\s*)?([^\s#]+)/.exec(line)?.[1]));

export const aptDeb822: Format = (text) =>
  text
    .replace(/^#.*\n?/gm, "")
    .split(/\n[ \t]*\n/)
    .filter((stanza) => !/^Enabled:\s*(no|false|off|0)\s*$/im.test(stanza))
    .flatMap((stanza) => flatten(/^URIs:(.*(?:\n[ \t].*)*)/im.exec(stanza)?.[1]?.trim().split(/\s+/)));

/** The strings of a Groovy or Kotlin script, which is never run. */
export const scriptStrings: Format = (text) =>
  flatten(
    Array.from(
      text.matchAll(/"([^"\n]*)"|'([^'\n]*)'|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/g),
      (found) => found[1] ?? found[2],
    ),
  );
