// The scripts in bin/. They are in the package, since a broker's folder may be on a `noexec` mount, as /run often is.
import { builtFile } from "../../common/package-info.js";
import type { BrokerSite } from "../broker.js";

export const SCRIPTS: string = builtFile("credentials/keys/bin");

/** Each script reads its settings from a file in the broker's folder. */
export const scriptVariables = (site: BrokerSite): Record<string, string> => ({
  PTYGATE_BROKER_FOLDER: site.fileInside("."),
});
