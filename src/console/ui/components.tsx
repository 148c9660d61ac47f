import type { ComponentChildren, JSX } from "preact";
import { displayText } from "../../approval/display/describe.js";

export const GATE_PATH = "M5.5 8l4 4-4 4M14 6.5v11M18 6.5v11";

const ICONS = {
  gate: GATE_PATH,
  requests: "M12 3l7.5 3v5.5c0 4.5-3 7.8-7.5 9.5c-4.5-1.7-7.5-5-7.5-9.5V6zM9 12l2 2 4-4",
  terminals: "M3.5 5h17v14h-17zM7.5 10l2.5 2-2.5 2M12.5 15h4",
  history: "M12 3.5a8.5 8.5 0 1 0 0 17a8.5 8.5 0 0 0 0-17M12 7.5V12l3 2",
  policy: "M6 3.5h12v17H6zM9.5 8.5h5M9.5 12h5M9.5 15.5h3",
};

type IconName = keyof typeof ICONS;
export type Tone = "good" | "warn" | "bad" | "info" | "plain";

type TextProps = { of: string; as?: "span" | "small" | "strong" | "p" | "dd"; class?: string };

interface Parent {
  readonly children?: ComponentChildren;
}

export const Icon = ({ name }: { name: IconName }): JSX.Element => (
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    <path d={ICONS[name]} />
  </svg>
);

export const Tag = ({ tone = "plain", children }: Parent & { tone?: Tone }): JSX.Element => (
  <span class={`tag ${tone}`}>{children}</span>
);

const DECISION_TONES = { allow: "good", ask: "warn", deny: "bad" } as const;

export const DecisionTag = ({ decision }: { decision: keyof typeof DECISION_TONES }): JSX.Element => (
  <Tag tone={DECISION_TONES[decision]}>{decision}</Tag>
);

const ESCAPED_CHARACTERS = /((?:<(?:LF|CR|TAB|ESC|U\+[0-9A-F]+|\d+ spaces)>){1,100})/;
/** More elements would stall the page. Beyond this, characters are still escaped but not highlighted. */
const MAX_PARTS = 2000;

function highlighted(text: string): JSX.Element {
  const parts = text.split(ESCAPED_CHARACTERS, MAX_PARTS);
  if (parts.length === MAX_PARTS) parts.push(text.slice(parts.join("").length));
  return <>{parts.map((part, index) => (index % 2 === 1 ? <span class="spelled">{part}</span> : part))}</>;
}

/** Untrusted text, with invisible characters escaped. `as` wraps it in an element. */
export function Text({ of, as: Wrapper, ...attributes }: TextProps): JSX.Element {
  const text = highlighted(displayText(of));
  return Wrapper ? <Wrapper {...attributes}>{text}</Wrapper> : text;
}

/** Like `Text`, but keeps line breaks. */
export const Lines = ({ of }: { of: string }): JSX.Element => highlighted(of.split("\n").map(displayText).join("\n"));

export const PageHead = ({
  title,
  lead,
  children,
}: Parent & { title: ComponentChildren; lead?: ComponentChildren }) => (
  <header class="page-head">
    <div>
      <h1>{title}</h1>
      {lead && <p>{lead}</p>}
    </div>
    {children && <div class="actions">{children}</div>}
  </header>
);

export const Empty = ({ icon, title, children }: Parent & { icon: IconName; title: string }): JSX.Element => (
  <div class="empty">
    <Icon name={icon} />
    <h2>{title}</h2>
    <p>{children}</p>
  </div>
);

export const Callout = ({ of, tone = "bad" }: { of: string | undefined; tone?: Tone }): JSX.Element | null =>
  of ? (
    <p class={`callout ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Lines of={of} />
    </p>
  ) : null;

export const Panel = ({ title, lead, children }: Parent & { title: string; lead?: ComponentChildren }): JSX.Element => (
  <section class="panel" aria-label={title}>
    <header>
      <h2>{title}</h2>
      {lead && <p>{lead}</p>}
    </header>
    {children}
  </section>
);

/** A scrollable box that is reachable by keyboard. */
export const ScrollBox = ({ label, ...rest }: Parent & { label: string; class: string }): JSX.Element => (
  // biome-ignore lint/a11y/noNoninteractiveTabindex: it is focused in order to scroll it.
  <section tabIndex={0} aria-label={label} {...rest} />
);
