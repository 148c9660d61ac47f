// Codex and Gemini CLI give a server only some variables, unless its entry names the others. ptygate's policy then
// decides which of them a terminal sees, as it does with the clients that pass them all.
import { tryOrUndefined } from "../../common/errors.js";
import type { Environment } from "../../common/locations.js";
import { BROKERED_VARIABLES } from "../../credentials/tokens/token-variables.js";
import { variableMatcher } from "../../policy/environment-filter.js";
import { loadPolicy } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";

const words = (text: string): string[] => text.trim().split(/\s+/);

const PROXIES = words("HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY").flatMap((name) => [name, name.toLowerCase()]);

/** Named even while they are unset, since a project or a login often sets them later. */
const USUAL = words(`
  SSH_AUTH_SOCK GNUPGHOME GIT_SSH_COMMAND GH_HOST GITLAB_HOST VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYENV_ROOT
  PYTHONPATH JAVA_HOME ANDROID_HOME GOPATH GOROOT GOPROXY GOPRIVATE CARGO_HOME RUSTUP_HOME GEM_HOME NVM_DIR
  DOCKER_HOST KUBECONFIG AWS_PROFILE AWS_REGION XDG_RUNTIME_DIR SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS
  REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT`);

/** Every client passes these, or they describe one shell or window, or the entry has their value. */
const isNeedless = variableMatcher(
  words(`
    HOME PATH SHELL USER LOGNAME LANG LC_ALL TZ TMPDIR _ __* PWD OLDPWD SHLVL PS? LINES COLUMNS LS_COLORS MAIL MOTD_SHOWN
    TERM* COLORTERM COLORFGBG TMUX* STY WINDOW WINDOWID ZELLIJ* VTE_* KITTY_* WEZTERM_* ALACRITTY_* GHOSTTY_* ITERM_*
    KONSOLE_* GNOME_TERMINAL_* VSCODE_* WT_* XPC_* XDG_SESSION_* XDG_VTNR XDG_SEAT SSH_CLIENT SSH_CONNECTION SSH_TTY
    GPG_TTY SUDO_* DIRENV_* INVOCATION_ID JOURNAL_STREAM PTYGATE_HOME PTYGATE_TERMINAL`),
);

/** No terminal needs a client's own login, unless the policy makes it a credential. */
const isClientLogin = variableMatcher(words("OPENAI_API_KEY CODEX_* GEMINI_* GOOGLE_API_KEY"));

function ownNames(env: Environment): string[] {
  const isFromNpm = (name: string): boolean => env.npm_execpath !== undefined && /^(npm_|INIT_CWD$|NODE$)/.test(name);
  return Object.keys(env).filter(
    (name) => /^[a-z_]\w*$/i.test(name) && !isNeedless(name) && !isClientLogin(name) && !isFromNpm(name),
  );
}

/** The names of the variables that ptygate should get from its client. */
export function passedVariables(inputs: PolicyInputs): string[] {
  // A broken policy is reported when a client starts, and by `doctor`.
  const credentials = tryOrUndefined(() => loadPolicy(inputs))?.credentials.map(({ env }) => env) ?? [];
  return [...new Set([...USUAL, ...PROXIES, ...BROKERED_VARIABLES, ...credentials, ...ownNames(inputs.env)])].sort();
}
