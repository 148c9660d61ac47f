/** For each core tool, the tools of the compatible toolsets that do its work. A name means the same in every toolset. */
const EQUIVALENT_TOOLS: Readonly<Record<string, string>> = {
  terminal_run: "run_in_terminal wrap",
  terminal_open:
    "pty_spawn create_local_session create_ssh_session create_serial_session open_terminal run_in_terminal",
  terminal_send: "pty_write pty_prompt send_input send_control",
  terminal_read:
    "pty_read pty_read_stdout pty_read_stderr pty_read_at pty_read_until pty_read_until_any pty_read_quiescent " +
    "pty_wait read_output get_session_state get_screen_content await_output get_terminal_output",
  terminal_secret: "send_secret",
  terminal_control:
    "pty_resize pty_signal pty_detach pty_attach pty_resume pty_handoff pty_takeover pty_recover detach_session",
  terminal_list: "pty_list pty_status pty_recover list_sessions list_remote_sessions list_terminal_sessions",
  terminal_close: "pty_close close_session exit_terminal kill_session kill_task",
};

const NAMES = new Map<string, string[]>();
for (const [core, tools] of Object.entries(EQUIVALENT_TOOLS)) {
  for (const tool of tools.split(" ")) NAMES.set(tool, [...(NAMES.get(tool) ?? [tool]), core]);
}

/** Rules and limits apply to a call under its own name and its core tools' names, so that no toolset evades them. */
export const namesOfTool = (tool: string): readonly string[] => NAMES.get(tool) ?? [tool];
