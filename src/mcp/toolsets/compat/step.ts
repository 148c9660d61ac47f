import type { Message } from "../../../common/advice.js";
import type { Gateway } from "../../../gateway/gateway.js";
import type { ConfirmArguments } from "../../../gateway/human/confirm-tool.js";
import type { Call } from "../../../gateway/pipeline/plan.js";
import type { Result } from "../../../gateway/result.js";
import type { WaitArguments } from "../../../gateway/wait-arguments.js";

/** Turns a successful result, whether immediate or after an approval, into the tool's value or its next step. */
export type Shape = (result: Result) => string | object;

export interface StepOptions extends Pick<ConfirmArguments, "afterwards" | "in_advance"> {
  /** Text to return beside the value, in place of the core's hint. */
  notice?(result: Result): Message | undefined;
  /** Fields to add to a hold or a denial. */
  stopped?(result: Result): object;
}

/** One call of the gateway. If it is held, the approval resumes this step. */
export class Step {
  constructor(
    readonly act: (gateway: Gateway, call: Call) => Promise<Result>,
    readonly shape: Shape,
    readonly options: StepOptions,
    /** The default for `afterwards`. */
    readonly wait?: WaitArguments,
  ) {}
}

type Action<Arguments> = (call: Call, args: Arguments) => Promise<Result>;
type ArgumentsOf = { [Method in keyof Gateway]: Gateway[Method] extends Action<infer Arguments> ? Arguments : never };

/** A step that calls `gateway[method]`. If `args` ask for a literal read, they also apply after an approval. */
export function step<Method extends keyof Gateway>(
  method: Method,
  args: ArgumentsOf[Method] & object,
  shape: Shape,
  options: StepOptions = {},
): Step {
  const act: Step["act"] = (gateway, call) => (gateway[method] as Action<typeof args>)(call, args);
  return new Step(act, shape, options, "literal" in args ? (args as WaitArguments) : undefined);
}
