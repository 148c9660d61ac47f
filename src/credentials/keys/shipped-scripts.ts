// The scripts in bin/. They are in the package, since a broker's folder may be on a `noexec` mount, as /run often is.
import { builtFile } from "../../common/package-info.js";
import type { Broker, BrokerSite } from "../broker.js";

export const SCRIPTS: string = builtFile("credentials/keys/bin");

/** What a sandbox needs in order to run them. Each reads its settings from a file in the broker's folder. */
export const scriptAccess = (site: BrokerSite): Required<Pick<Broker, "env" | "replaced">> => ({
  env: { PTYGATE_BROKER_FOLDER: site.fileInside(".") },
  replaced: site.hasMounts && !site.zones.isVisible(SCRIPTS) ? [{ path: SCRIPTS, source: SCRIPTS }] : [],
});
