// Each sandbox can read one folder inside its supervisor's, with the brokers' sockets and files.
// native/network/connects.c has these names too.

export const BROKER_FOLDER = "broker";

/** Where a sandbox finds it. Under Landlock only `connect` knows this path. */
export const BROKER_PATH = "/run/ptygate-broker";
