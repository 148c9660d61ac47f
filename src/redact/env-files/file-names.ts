const DOTENV = /^\.(?:env(?:[._-].+|~)?|envrc(?:\..+)?|dev\.vars(?:\..+)?|flaskenv|secrets)$/i;

const EQUIVALENTS = new RegExp(
  [
    "\\.env$",
    "\\.tfvars(?:\\.json)?$",
    "^\\.(?:npmrc|yarnrc\\.yml|pypirc|netrc)$",
    "^(?:local\\.settings|appsettings\\.(?:development|local)|auth|cypress\\.env|http-client\\.private\\.env)\\.json$",
    "^\\.?(?:secrets?|credentials)(?:\\.\\w+)?\\.(?:toml|ya?ml|json|ini|properties)$",
    "^(?:local|keystore|key)\\.properties$",
  ].join("|"),
  "i",
);

const TEMPLATE = /(?:^|[._-])(?:examples?|samples?|template|tmpl|tpl|dist|defaults|schema)(?:$|[._-])/i;
/** Source code about settings, and an editor's swap file. */
const NO_SETTINGS = /\.(?:[cm]?[jt]s|md|sw[a-p])$/i;

const isTemplateOrCode = (name: string): boolean => TEMPLATE.test(name) || NO_SETTINGS.test(name);

export const isDotenvFile = (name: string): boolean => DOTENV.test(name) && !isTemplateOrCode(name);

/** Whether a project keeps its secrets in files of this name. */
export const isSecretFile = (name: string): boolean =>
  (DOTENV.test(name) || EQUIVALENTS.test(name)) && !isTemplateOrCode(name);
