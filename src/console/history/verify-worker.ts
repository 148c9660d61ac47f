import { parentPort, workerData } from "node:worker_threads";
import { verifyTarget } from "../../audit/verify/verify-target.js";

parentPort?.postMessage(await verifyTarget(workerData));
