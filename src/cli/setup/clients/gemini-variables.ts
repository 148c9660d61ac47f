import type { Environment } from "../../../common/locations.js";

/** The names that Gemini CLI keeps from a server. It also strips any variable whose value looks like a secret. */
const STRIPPED =
  /TOKEN|SECRET|PASSW(OR)?D|KEY|AUTH|CRED(ENTIAL|S)|PRIVATE|CERT|^(CLIENT_ID|DB_URI|CONNECTION_STRING|DATABASE_URL|AWS_DEFAULT_REGION|AZURE_(CLIENT|TENANT)_ID|SLACK_WEBHOOK_URL|TWILIO_ACCOUNT_SID|GOOGLE_CLOUD_(PROJECT|ACCOUNT)|FIREBASE_PROJECT_ID)$/i;

/** A proxy's URL may gain a password later. */
export const geminiMayStrip = (name: string): boolean => STRIPPED.test(name) || /^(https?|all)_proxy$/i.test(name);

/**
 * Gemini CLI turns an unset variable that the entry names into an empty one, which is not the same: with an empty
 * SSL_CERT_FILE, OpenSSL loads no CA file.
 */
export const withoutGeminiBlanks = (env: Environment): Environment =>
  env.GEMINI_CLI
    ? Object.fromEntries(Object.entries(env).filter(([name, value]) => value !== "" || !geminiMayStrip(name)))
    : env;
