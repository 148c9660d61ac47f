import { parentPort, workerData } from "node:worker_threads";
import { verifyAt } from "../audit/verify-at.js";

parentPort?.postMessage(await verifyAt(workerData));
