import { patternRule, type SecretRule } from "./secret-rule.js";

// Every quantifier is bounded, or stops at the rule's next prefix, so that matching takes linear time on any input.

const ALNUM = "[A-Za-z0-9]";
const URL_SAFE = "[\\w-]";
const DOTTED = "[\\w.-]";
const HEX = "[a-f0-9]";
const BASE64 = "[A-Za-z0-9+/=]";
const CREDENTIAL = "[\\w.~+/=-]";

const NO_PLACEHOLDER = "(?!(?:[a-z0-9]{1,8}-)?(?:[xX_-]{8,255}(?![\\w-])|your|YOUR))";
/** For prefixes that also begin ordinary names, such as `npm_config` and `sk-learn`: words are not secrets. */
const NO_WORDS = "(?=[\\w.~+/=-]{0,60}?(?:[0-9][A-Za-z]|[0-9]{5}|[A-Z]{2}[a-z]|[A-Z][a-z]?[A-Z]{1,2}[a-z]))";

interface TokenOptions {
  readonly max?: number;
  readonly guard?: string;
}

function token(kind: string, prefixes: string, alphabet: string, min: number, options: TokenOptions = {}): SecretRule {
  const { max = 255, guard = "" } = options;
  return patternRule(kind, prefixes.split(" "), {
    complete: `${NO_PLACEHOLDER}${guard}${alphabet}{${min},${max}}`,
    undecided: `${CREDENTIAL}{0,${max + 16}}`,
    partial: `${NO_PLACEHOLDER}${guard}${alphabet}{4,${min}}`,
  });
}

/** A secret with no format of its own, recognised by the header or setting that precedes it. */
function labelled(kind: string, labels: string[], lead: string, alphabet: string, min: number, guard = ""): SecretRule {
  return patternRule(kind, labels, {
    complete: `${lead}${NO_PLACEHOLDER}${guard}(${alphabet}{${min},})`,
    undecided: `[ "'\\\\:=]{0,24}(?:[A-Za-z]{1,8} )?${CREDENTIAL}{0,300}|${lead}${alphabet}{${min},}`,
    partial: `${lead}${NO_PLACEHOLDER}${guard}(${alphabet}{4,${min}})`,
  });
}

const anyCase = (...labels: string[]): string[] => [
  ...new Set(labels.flatMap((label) => [label, label.toLowerCase(), label.toUpperCase()])),
];

const ASSIGNMENT = `\\\\?["']? {0,8}[:=] {0,8}\\\\?["']?`;
const SCHEME = "(?:[Bb]earer|BEARER|[Bb]asic|BASIC|[Tt]oken|Bot|ApiKey) ";
/** Neither prose nor a name such as `ACCESS_TOKEN`, `accessToken` or `config.api_key`. */
const NO_NAME = `(?!(?:[A-Z_]{1,60}|[A-Za-z][a-z]{1,20}(?:[_.-][a-z]{1,20}|[._]?[A-Z][a-z]{2,20}|\\.[A-Z_]{2,40}){0,6}\\.?)(?!${CREDENTIAL}))`;

const USER = "[^\\s\\x00-\\x1f/:@\"'<>]{0,128}";
const PASSWORD = "[^\\s\\x00-\\x1f/\"'<>`]";
const NO_SAMPLE_PASSWORD = "(?![$%]?[{(]|\\$[A-Za-z_]{1,60}@|%s@|\\[|(?:pass(?:word|wd)?|PASS(?:WORD)?|pwd?|[*xX.]+)@)";

export const KNOWN_FORMATS: readonly SecretRule[] = [
  token("github-token", "ghp_ gho_ ghu_ ghs_ ghr_", ALNUM, 30),
  token("github-token", "github_pat_", "\\w", 36),
  token("ptygate-token", "ptg_", URL_SAFE, 43),
  token("gitlab-token", "glpat- gldt- glrt- glptt- glcbt- gloas- glagent-", DOTTED, 20),
  patternRule("aws-key", ["AKIA", "ASIA"], {
    complete: `${NO_PLACEHOLDER}[A-Z0-9]{16}(?!${ALNUM})`,
    undecided: "[\\w-]{0,270}",
    partial: "[A-Z0-9]{6,16}",
  }),
  token("slack-token", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", URL_SAFE, 16, { guard: "(?=[0-9])" }),
  token("anthropic-key", "sk-ant-", URL_SAFE, 24),
  token("openai-key", "sk-proj- sk-svcacct- sk-admin-", URL_SAFE, 24),
  token("api-key", "sk-", URL_SAFE, 32, { guard: NO_WORDS }),
  token("google-key", "AIza", URL_SAFE, 35),
  token("google-token", "GOCSPX-", URL_SAFE, 24),
  token("google-token", "ya29.", DOTTED, 30, { max: 2048 }),
  token("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", ALNUM, 16),
  token("npm-token", "npm_", ALNUM, 36, { guard: "(?![a-z]{1,16}$)" }),
  token("pypi-token", "pypi-AgE", URL_SAFE, 40, { max: 2048 }),
  token("huggingface-token", "hf_", ALNUM, 30, { guard: "(?![a-z]{1,16}$)" }),
  token("docker-token", "dckr_pat_ dckr_oat_", URL_SAFE, 24),
  token("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", HEX, 64),
  token("shopify-token", "shpat_ shpca_ shppa_ shpss_", HEX, 32),
  token("rubygems-key", "rubygems_", HEX, 48),
  token("sendgrid-key", "SG.", DOTTED, 60, { guard: NO_WORDS }),
  token("vault-token", "hvs. hvb.", URL_SAFE, 24, { max: 1024, guard: NO_WORDS }),
  token("tailscale-key", "tskey-", URL_SAFE, 24, { guard: NO_WORDS }),
  token("groq-key", "gsk_", ALNUM, 48),
  token("age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]", 58),
  patternRule(
    "jwt",
    ["eyJ"],
    {
      complete: "[\\w-]{8,4096}\\.[\\w-]{8,}\\.[\\w-]{8,}",
      undecided: "[\\w-]{0,4096}(?:\\.[\\w-]*){0,2}",
      partial: "[\\w-]{8,4096}(?:\\.[\\w-]*){1,2}",
    },
    /(?<![\w-])|(?<=\x1b\[[0-9;?]{0,20}[A-Za-z]|\\[nrt]|%[0-9A-F]{2})/y,
  ),
  labelled("slack-webhook", ["hooks.slack.com/services/"], "", "[A-Za-z0-9/]", 32, "(?=T)"),
  labelled("authorization", anyCase("Authorization"), `${ASSIGNMENT}${SCHEME}`, CREDENTIAL, 8, NO_NAME),
  labelled("authorization", ["Bearer "], "", CREDENTIAL, 20, NO_WORDS),
  labelled("api-key", [...anyCase("X-Api-Key", "Private-Token"), "X-API-Key"], ASSIGNMENT, CREDENTIAL, 16, NO_NAME),
  labelled("aws-secret", [...anyCase("aws_secret_access_key"), "SecretAccessKey"], ASSIGNMENT, BASE64, 40),
  labelled("aws-secret", [...anyCase("aws_session_token"), "SessionToken"], ASSIGNMENT, BASE64, 100),
  labelled("azure-key", ["AccountKey=", "SharedAccessKey="], "", BASE64, 40),
  labelled("npm-token", ["_authToken="], "", CREDENTIAL, 16, NO_NAME),
  patternRule(
    "password",
    ["//"],
    {
      // A port is not a password, even if a query or a list has an `@` later.
      complete: `${USER}:(?![0-9]{1,5}[?#,;])${NO_SAMPLE_PASSWORD}(${PASSWORD}{1,2048})(?=@)`,
      undecided: `${USER}(?::${PASSWORD}{0,2049})?`,
      partial: `(?!\\[)${USER}:(?![0-9]{1,5}(?!\\w))${NO_SAMPLE_PASSWORD}(${PASSWORD}{4,2048})`,
    },
    /(?<=:)/y,
  ),
];
