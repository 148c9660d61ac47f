// Tokens that are written into git's own configuration: in a URL, an extra header or a helper's command.
import { dirname, resolve } from "node:path";
import { GIT_URL_LOGIN } from "../code-hosts.js";
import { scopeOfUrl } from "../token.js";
import { headerWrapping, type TokenFormat } from "../token-finder.js";

const HEADER = /^(\s*extraheader\s*=\s*"?[\w-]*(?:auth|token|key|cookie)[\w-]*:\s*)([^"\n]*)/i;
const HELPER_WITH_PASSWORD = /^(\s*helper\s*=).*password=(?![\\"']*[$`%])/i;

/** One section header or setting each. In the file, a setting may follow its header, or go on in the next line. */
const linesOf = (text: string): string[] =>
  text
    .replace(/^[ \t]*[#;].*\n?/gm, "")
    .replace(/\\(.)/gs, (whole, next) => (next === "\n" ? "" : whole))
    .replace(/^([ \t]*\[(?:"(?:\\.|[^"\\\n])*"|[^\]"\n])*\])[ \t]*(?=\w)/gm, "$1\n")
    .split("\n");

export const gitConfig: TokenFormat = (text, finder) => {
  let section = "";
  const copy = linesOf(text).map((line) => {
    section = /^\s*\[(.*)\]/.exec(line)?.[1] ?? section;
    if (/^\s*proxy\s*=/i.test(line)) return line;
    // The copy may be read from another folder.
    if (/^include/i.test(section))
      return line.replace(
        /^(\s*path\s*=\s*)([^\s"~/].*)/i,
        (_line, key, path) => key + resolve(dirname(finder.source), path),
      );
    // The daemon still runs this helper, and the sandbox never does.
    const [, helper] = HELPER_WITH_PASSWORD.exec(line) ?? [];
    if (helper) {
      finder.hasSecret = true;
      return `${helper} `;
    }
    if (GIT_URL_LOGIN.test(line)) return finder.urls(line);
    return line.replace(HEADER, (_line, start, value) => {
      const scope = scopeOfUrl(/"(.*)"/.exec(section)?.[1]);
      return start + finder.secret("http.extraHeader", value.trim(), scope, headerWrapping);
    });
  });
  return copy.join("\n");
};
