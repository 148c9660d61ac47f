// Which settings look secret, by their names and by their values.

const SECRET_WORD =
  /(?:SECRETS?|PASSW(?:OR)?DS?|PASSPHRASE|TOKENS?|CREDENTIALS?|(?:API|ACCESS|PRIVATE|ACCOUNT|AUTH)KEY)(?:_|$)|(?:^|_)(?:KEYS?|(?:PG|DB)?PASS|PWD?|PAT|AUTH|AUTHORIZATION|JWT|COOKIE|SALT|PEPPER|SEED|MNEMONIC|SIGNATURE|HMAC|BEARER)(?:_|$)/;
/** These describe a secret, as `TOKEN_TTL` and `AUTH_DOMAIN` do. */
const DESCRIPTION =
  /_(?:UR[LI]S?|ENDPOINT|HOST|DOMAIN|PORT|PATH|FILE|DIR|NAME|USER|USERNAME|EMAIL|ID|ARN|TYPE|MODE|METHOD|PROVIDER|DRIVER|BACKEND|STRATEGY|HEADER|PREFIX|ISSUER|AUDIENCE|SCOPES?|REGION|BUCKET|ALG|ALGORITHM|TTL|TIMEOUT|LIFETIME|AGE|LENGTH|LIMIT|ROUNDS|ENABLED|VERSION|ALIAS|EXPIR\w*)$/;
const PUBLIC = /(?:^|_)(?:PUBLIC|PUBLISHABLE)_KEY$/;
/** Their values look random, and are printed by ordinary tools. */
const IDENTIFIER = /(?:^|_)(?:SHA\d*|COMMIT|REV|REVISION|DIGEST|CHECKSUM|VERSION|TAG|IMAGE|ADDRESS|ID|UUID|ARN)$/;

/** `clientSecret`, `client-secret` and `Client:Secret` all become `CLIENT_SECRET`. */
const normalised = (name: string): string =>
  name
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .replace(/\W+/g, "_")
    .toUpperCase();

export function isSecretName(name: string): boolean {
  const words = normalised(name);
  return SECRET_WORD.test(words) && !DESCRIPTION.test(words) && !PUBLIC.test(words);
}

export const isIdentifierName = (name: string): boolean =>
  [IDENTIFIER, PUBLIC].some((one) => one.test(normalised(name)));

const DEFAULTS =
  /^(?:true|false|yes|no|on|off|null|none|nil|undefined|postgres(?:ql)?|mysql|mariadb|mongo(?:db)?|redis|root|admin|guest|user|pass(?:word|wd)?|secret|token|test(?:ing)?|dev(?:elopment)?|prod(?:uction)?|local(?:host)?|example|default|dummy|todo|minioadmin)$/i;
const PLACEHOLDER = /^(?:<.*>|\[.*\]|\{\{.*\}\}|(?:your|change|replace|insert)[ _-]?(?:me|this|[ _-].*)|(.)\1*)$/is;
/** A variable, a command or a secret manager's address, which stands for the value. */
const REFERENCE = /^(?:\$\{|\$\(|\$[A-Z_][A-Z\d_]*$|op:\/\/|(?:var|local|data)\.[a-z_])/;
const PATH_OR_ADDRESS = /^(?:\.{1,2}|~)\/\S*$|^(?:\/[a-z\d._-]+)+\/?$|^[a-z][a-z\d+.-]{1,20}:\/\/\S*$/;

/** Whether this can be a secret itself, and is not a well-known default or something that stands for one. */
export const canBeSecret = (value: string): boolean =>
  value.length >= 4 && ![DEFAULTS, PLACEHOLDER, REFERENCE, PATH_OR_ADDRESS].some((one) => one.test(value));

const STOCK_WORD =
  /^(?:my|test|dev|local|fake|mock|dummy|example|app|api|db|jwt|auth|access|client|secret|key|token|pass|password)$/i;

/** A value such as `test_key` is also a common name in source code. */
export const isStockPhrase = (value: string): boolean => value.split(/[_ -]/).every((word) => STOCK_WORD.test(word));

/** A word, with at most one number in it as in `sha256sum`, or a number. */
const PLAIN_PART = /^(?:(?:[A-Z]?[a-z]{1,20}(?:[A-Z][a-z]{2,20})*|[A-Z]{1,20})?\d*|[a-z]{0,8}\d{1,4}[a-z]{1,4})$/;

/** Whether it reads as words, numbers and separators, as the name of a program, a host or a file does. */
export const readsAsWords = (text: string): boolean =>
  text.split(/[\s_.,:/=+@~-]/).every((part) => PLAIN_PART.test(part));

const MIN_RANDOM_CHARS = 20;
const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** Random text keeps changing between letters and digits, or between cases. Names seldom do. */
export function looksRandom(text: string): boolean {
  if (text.length < MIN_RANDOM_CHARS || UUID.test(text) || readsAsWords(text)) return false;
  const changes = text.match(/[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{3}))/g)?.length ?? 0;
  return changes >= Math.max(3, text.length / 10);
}
