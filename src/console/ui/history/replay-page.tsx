import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Callout, Empty, PageHead, Panel, Tag, Text } from "../components.js";
import { formatDuration, formatTime } from "../format.js";
import { useDaemonQuery } from "../live-state.js";
import { Link } from "../router.js";
import { Store, useStore } from "../store.js";
import { BrowserScreen } from "../terminals/browser-screen.js";
import { loadRecording, type Mark, type ParsedCast } from "./parse-cast.js";
import { Player, STOPPED } from "./player.js";

const SPEEDS = [0.5, 1, 2, 4, 16];
const NO_PLAYER = new Store(STOPPED);

const MarkRow = ({ mark, isCurrent, onPick }: { mark: Mark; isCurrent: boolean; onPick: () => void }): JSX.Element => (
  <li>
    <button type="button" aria-current={isCurrent} onClick={onPick}>
      <time>{formatTime(new Date(mark.timeMs).toISOString())}</time>
      <span>
        <Tag tone={mark.tone}>{mark.label}</Tag>
      </span>
      <Text as="span" class="code" of={mark.text} />
    </button>
  </li>
);

function Playback({ recording }: { recording: ParsedCast }): JSX.Element {
  const { marks, lengthMs, hasMoreMarks } = recording;
  const box = useRef<HTMLDivElement>(null);
  const [player, setPlayer] = useState<Player>();
  const { atMs, isPlaying, speed } = useStore(player?.state ?? NO_PLAYER);
  const current = marks.findLast((mark) => mark.atMs <= atMs);

  useLayoutEffect(() => {
    if (!box.current) return;
    const screen = new BrowserScreen(box.current);
    const created = new Player(recording, screen);
    const fromMs = Date.parse(new URLSearchParams(location.search).get("at") ?? "");
    created.seek(recording.marks.find(({ timeMs }) => timeMs >= fromMs)?.atMs ?? recording.lengthMs);
    setPlayer(created);
    return () => {
      created.pause();
      screen.dispose();
    };
  }, [recording]);

  const ticks = useMemo(
    () => marks.map((mark) => <i class={mark.tone} style={{ left: `${(100 * mark.atMs) / (lengthMs || 1)}%` }} />),
    [marks, lengthMs],
  );
  const rows = useMemo(
    () =>
      marks.map((mark) => <MarkRow mark={mark} isCurrent={mark === current} onPick={() => player?.seek(mark.atMs)} />),
    [marks, current, player],
  );
  return (
    <>
      <div class="window">
        <div class="window-bar transport">
          <button type="button" class="primary" onClick={() => (isPlaying ? player?.pause() : player?.play())}>
            {isPlaying ? "Pause" : "Play"}
          </button>
          <div class="timeline">
            <div class="ticks">{ticks}</div>
            <input
              type="range"
              aria-label="Position"
              aria-valuetext={formatDuration(atMs / 1000)}
              max={lengthMs}
              step="any"
              value={atMs}
              onInput={(event) => player?.seek(Number(event.currentTarget.value))}
            />
          </div>
          <span class="code">
            {formatDuration(atMs / 1000)} / {formatDuration(lengthMs / 1000)}
          </span>
          <select
            aria-label="Speed"
            value={speed}
            onChange={(event) => player?.setSpeed(Number(event.currentTarget.value))}
          >
            {SPEEDS.map((value) => (
              <option value={value}>{value}×</option>
            ))}
          </select>
        </div>
        <div class="screen">
          <div ref={box} />
        </div>
      </div>
      <Panel
        title="Commands and approvals"
        lead={
          hasMoreMarks
            ? "Only the latest are marked. The history has them all."
            : "From the audit log. Pick one to go there."
        }
      >
        {marks.length > 0 ? (
          <ol class="marks">{rows}</ol>
        ) : (
          <p class="none">The log has no command of this terminal.</p>
        )}
      </Panel>
    </>
  );
}

export function ReplayPage({ id }: { id: string }): JSX.Element {
  const { value, error } = useDaemonQuery(async (signal) => ({ recording: await loadRecording(id, signal) }), [id]);
  return (
    <>
      <PageHead
        title={<Text of={`Replay of ${id}`} />}
        lead="Known secrets are redacted, and pauses are cut to two seconds."
      >
        <Link to={`/history?terminal=${id}`}>History of this terminal</Link>
      </PageHead>
      <Callout of={error} />
      {!value && !error && <p class="muted">Reading the recording…</p>}
      {value?.recording && <Playback recording={value.recording} />}
      {value && !value.recording && (
        <Empty icon="history" title="There is no recording of this terminal">
          Its policy may have had <code>audit.recordings</code> off, or retention has removed it.
        </Empty>
      )}
    </>
  );
}
