import { GateError } from "../../common/errors.js";
import type { Toolset } from "../tool.js";
import { core } from "./core.js";

const TOOLSETS: ReadonlyMap<string, Toolset> = new Map([["core", core]]);

export function toolsetNamed(name = "core"): Toolset {
  const toolset = TOOLSETS.get(name);
  if (toolset) return toolset;
  throw new GateError("bad_config", {
    what: `There is no toolset "${name}".`,
    next: `Give --toolset one of: ${[...TOOLSETS.keys()].join(", ")}.`,
  });
}
