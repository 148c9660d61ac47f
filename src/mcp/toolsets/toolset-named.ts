import { GateError } from "../../common/errors.js";
import type { Toolset } from "../tool.js";
import { control } from "./control/toolset.js";
import { core } from "./core.js";
import { pty } from "./pty/toolset.js";
import { sessions } from "./sessions/toolset.js";
import { tmux } from "./tmux/toolset.js";

const TOOLSETS: ReadonlyMap<string, Toolset> = new Map(Object.entries({ core, pty, sessions, control, tmux }));

export function toolsetNamed(name = "core"): Toolset {
  const toolset = TOOLSETS.get(name);
  if (toolset) return toolset;
  throw new GateError("bad_config", {
    what: `There is no toolset "${name}".`,
    next: `Give --toolset one of: ${[...TOOLSETS.keys()].join(", ")}.`,
  });
}
