import { createDecipheriv, hash } from "node:crypto";
import { parseXml, XmlElement } from "@rgrove/parse-xml";
import { tryOrUndefined } from "../../../common/errors.js";
import { trustedText } from "../owner-files.js";
import { joinScopes, scopeOfUrl, type TokenScope } from "../token.js";
import { headerWrapping, type TokenFinder, type TokenFormat } from "../token-finder.js";

const SECRET_ELEMENT = /(?:password|passphrase|token|secret|apikey|sonar\.login)$/i;
const ENCRYPTED = /(?<![\\$])\{([\w+/=\s]{20,})\}/;
/** Maven encrypts the master password with this one. */
const MASTER_PASSWORD_KEY = "settings.security";

const childrenOf = ({ children }: XmlElement): XmlElement[] => children.filter((child) => child instanceof XmlElement);
const descendantsOf = (element: XmlElement): XmlElement[] => [element, ...childrenOf(element).flatMap(descendantsOf)];
const fieldOf = (element: XmlElement, field: string): string | undefined =>
  childrenOf(element)
    .find(({ name }) => name === field)
    ?.text.trim();
const escaped = (text: string): string => text.replace(/[<>&"]/g, (character) => `&#${character.charCodeAt(0)};`);

/** Maven 3's format: a salt of 8 bytes, the length of some filler, AES-CBC, and the filler. */
function decrypted(text: string, password: string): string {
  const bytes = Buffer.from(ENCRYPTED.exec(text)?.[1] ?? "", "base64");
  const derived = hash("sha256", Buffer.concat([Buffer.from(password), bytes.subarray(0, 8)]), "buffer");
  const cipher = createDecipheriv("aes-128-cbc", derived.subarray(0, 16), derived.subarray(16));
  return Buffer.concat([cipher.update(bytes.subarray(9, bytes.length - (bytes[8] ?? 0))), cipher.final()]).toString();
}

function plainPassword(text: string, { owner }: TokenFinder): string {
  if (!ENCRYPTED.test(text)) return text;
  const master = (): string => {
    const { root } = parseXml(trustedText(owner, "~/.m2/settings-security.xml").trimStart());
    return decrypted((root && fieldOf(root, "master")) ?? "", MASTER_PASSWORD_KEY);
  };
  return tryOrUndefined(() => decrypted(text, master())) ?? text;
}

/** A server's login goes to the mirrors and repositories with its id in this file. A pom.xml is the agent's to edit. */
export const mavenSettings: TokenFormat = (text, finder) => {
  const { root } = parseXml(text.trimStart(), { ignoreUndefinedEntities: true });
  if (!root) return "";
  const sources = descendantsOf(root).filter(({ name }) => /^(?:mirror|repository|pluginRepository)$/.test(name));
  const scopeOf = (id: string | undefined): TokenScope | undefined =>
    joinScopes(
      ...sources
        .filter((one) => fieldOf(one, "id") === id)
        .map((one) => scopeOfUrl(finder.expand(fieldOf(one, "url") ?? ""))),
    );

  function contentOf({ name, text: written, parent }: XmlElement, server: XmlElement | undefined): string {
    const value = written.trim();
    const holder = parent instanceof XmlElement ? parent : undefined;
    if (holder?.name === "proxy") return value;
    const isHeader = name === "value" && !!holder && /auth|token|key/i.test(fieldOf(holder, "name") ?? "");
    if (server && (name === "password" || isHeader)) {
      const id = fieldOf(server, "id");
      return finder.secret(
        `the server ${id}`,
        plainPassword(value, finder),
        scopeOf(id),
        isHeader ? headerWrapping : undefined,
      );
    }
    return SECRET_ELEMENT.test(name) ? finder.secret(name, value, undefined) : finder.urls(value);
  }

  function copyOf(element: XmlElement, outer?: XmlElement): string {
    const { name, attributes } = element;
    const server = name === "server" ? element : outer;
    const children = childrenOf(element).map((child) => copyOf(child, server));
    const tag = [name, ...Object.entries(attributes).map(([key, value]) => `${key}="${escaped(value)}"`)].join(" ");
    return `<${tag}>${children.length > 0 ? `\n${children.join("")}` : escaped(contentOf(element, server))}</${name}>\n`;
  }
  return copyOf(root);
};
