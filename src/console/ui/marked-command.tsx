import type { JSX } from "preact";
import { Lines } from "./components.js";

interface Props {
  readonly command: string;
  readonly rules: readonly { readonly span?: readonly [start: number, end: number] }[];
}

export function MarkedCommand({ command, rules }: Props): JSX.Element {
  const text = command.replace(/\n$/, "");
  const spans = rules.flatMap(({ span }) => (span ? [span] : [])).sort(([one], [other]) => one - other);
  const parts: JSX.Element[] = [];
  let position = 0;
  for (const [start, end] of spans) {
    if (end <= position) continue;
    parts.push(
      <Lines of={text.slice(position, start)} />,
      <mark>
        <Lines of={text.slice(Math.max(start, position), end)} />
      </mark>,
    );
    position = end;
  }
  return (
    <pre class="command">
      {parts}
      <Lines of={text.slice(position)} />
    </pre>
  );
}
