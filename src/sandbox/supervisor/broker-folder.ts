// Each sandbox can read one folder inside its supervisor's, with the brokers' sockets and files.
// native/network/connects.c has these names too.

export const BROKER_FOLDER = "broker";

/** Where a sandbox finds it. Under Landlock only `connect` knows this path. */
export const BROKER_PATH = "/run/ptygate-broker";

const HOST_PATH = new RegExp(`/link-\\w+/${BROKER_FOLDER}/`);

/** Under Landlock, programs name its files by their paths on the host, which are among ptygate's own. */
export const isBrokerFile = (path: string): boolean => HOST_PATH.test(path);
