import { styleText } from "node:util";
import type { ApprovalView } from "../../approval/display/approval-view.js";
import { describeApproval } from "../../approval/display/describe.js";

export function showApproval(view: ApprovalView, stream: NodeJS.WriteStream): void {
  const mark = (text: string): string => (stream.isTTY && stream.hasColors() ? styleText(["bold", "red"], text) : text);
  stream.write(`${describeApproval(view, mark)}\n`);
}
