// Tokens that are written into git's own configuration: in a URL that `insteadOf` leads to, or in an extra header.
import { dirname, resolve } from "node:path";
import { scopeOfUrl } from "../token.js";
import { base64Wrapping, loginWrapping, type TokenFormat } from "../token-finder.js";

/** A short name with no password is only a user's, whose password a helper has. */
const GIT_URL_LOGIN = /:\/\/(?:[^\s/@:]*:[^\s/@]+|[^\s/@]{20,})@/;

const HEADER =
  /^(\s*extraheader\s*=\s*"?[\w-]*(?:auth|token|key|cookie)[\w-]*:\s*(?:(basic|bearer|token) +)?)([^"\n]*)/i;

export const gitConfig: TokenFormat = (text, finder) => {
  let section = "";
  const lines = text.split("\n").filter((line) => !/^\s*[#;]/.test(line));
  const copy = lines.map((line) => {
    section = /^\s*\[(.*)\]/.exec(line)?.[1] ?? section;
    if (/^\s*proxy\s*=/i.test(line)) return line;
    // The copy may be read from another folder.
    if (/^include/i.test(section))
      return line.replace(
        /^(\s*path\s*=\s*)([^\s"~/].*)/i,
        (_line, key, path) => key + resolve(dirname(finder.source), path),
      );
    if (GIT_URL_LOGIN.test(line)) return finder.urls(line);
    return line.replace(HEADER, (_line, start, scheme, value) => {
      const wrapping = /^basic$/i.test(scheme) ? base64Wrapping(loginWrapping) : undefined;
      return start + finder.secret("http.extraHeader", value.trim(), scopeOfUrl(/"(.*)"/.exec(section)?.[1]), wrapping);
    });
  });
  return copy.join("\n");
};
