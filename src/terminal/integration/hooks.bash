# ptygate's hooks for bash. They print the marks of ../shell/marks.ts, and never leave a complete one in a variable.
\builtin shopt -u expand_aliases

if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 501)) || ! builtin declare PROMPT_COMMAND+= 2>/dev/null; then
  # Only an array in PROMPT_COMMAND keeps a hook out of the way of the user's own, and audit set-ups make it read-only.
  builtin source "$__ptygate_scripts/hooks.sh"
  return
fi

__ptygate_mark() {
  builtin printf '\e]%s;%s%s\a' "$__ptygate_opener" "$1" "$__ptygate_nonce" >/dev/tty
}

__ptygate_begin() {
  __ptygate_mark "B$__ptygate_key"
  return "$1"
}

# After `exec > >(tee log)` output goes through a pipe, and a mark must not overtake it.
__ptygate_await_pipe() {
  [[ ! -p /dev/fd/1 ]] || builtin command -p sleep .05
}

# Nine digits that text which was typed ahead cannot contain.
__ptygate_new_challenge() {
  challenge=$((SRANDOM % 900000000 + 100000000))
}

# On a remote host there is no file to read, so the command is sent once the shell asks for it, between two challenges.
__ptygate_receive() {
  local challenge= part= TMOUT=0
  __ptygate_new_challenge
  local mark=$'\e]'"$__ptygate_opener;R$__ptygate_key$challenge$__ptygate_nonce"$'\a'
  __ptygate_text=$__ptygate_unloaded
  until [[ $part == *"$challenge"* ]]; do
    IFS= builtin read -rs -d '~' -p "$mark" part 2>/dev/tty || return
    mark=
  done </dev/tty
  part=${part#*"$challenge"}
  [[ ${part: -9} == "$challenge" ]] && builtin printf -v __ptygate_text %b "${part:0:-9}"
}

# Whoever watches in tmux sees the command in place of the trigger.
__ptygate_draw() {
  __ptygate_mark "V$__ptygate_key"
  builtin printf '\033[A\r\033[Kagent$ %.2000s\n' "$__ptygate_text" >/dev/tty
  __ptygate_mark W
}

__ptygate_load() {
  local status=$?
  if [[ $__ptygate_command ]]; then IFS= builtin read -rd '' __ptygate_text <"$__ptygate_command"; else __ptygate_receive; fi
  [[ -z $__ptygate_draws ]] || __ptygate_draw
  [[ $- != *a* ]] || builtin export -n __ptygate_text
  [[ -z $__ptygate_mute ]] || { __ptygate_await_pipe; __ptygate_mark C; }
  [[ $- != *x* ]] || __ptygate_text="{ __ptygate_begin $status && :; } 2>/dev/null; $__ptygate_text"
  return "$status"
}

# Reports input that is thrown away, so that ptygate can type a human's part of it again. ESC would end the mark in tmux.
__ptygate_report_unread() {
  local LC_ALL=C at text=${1//$'\e'/$'\x1f'}
  for ((at = 0; at < ${#text}; at += 1000)); do __ptygate_mark "T$__ptygate_key${text:at:1000}"; done
  unread=1
}

# Reports the end, then throws away all input up to the acknowledgement. `read` prints its prompt once echo is off.
__ptygate_end() {
  local status=${1-$?} challenge= unread= part= TMOUT=0
  builtin set +eH
  [[ -t 1 ]] || __ptygate_await_pipe
  __ptygate_new_challenge
  local turn=$((++__ptygate_turn))$challenge
  local mark=$'\e]'"$__ptygate_opener;D$__ptygate_key$turn;$status;${PWD-}$__ptygate_nonce"$'\a'
  until [[ $part == *"$__ptygate_answer$turn~" ]]; do
    [[ -z $part ]] || __ptygate_report_unread "$part"
    IFS= builtin read -rs -d '~' -p "$mark" part 2>/dev/tty && part+='~' || [[ -t 0 ]] || break
    mark=
  done </dev/tty
  [[ $part == "$__ptygate_answer$turn~" ]] || __ptygate_report_unread "$part"
  [[ -z $unread ]] || __ptygate_mark U
  # After evaluating an open quote, bash would misread the first word of the next line.
  builtin eval ''
  # Should the file be unreadable next time, the trigger must not run this command again.
  __ptygate_text=$__ptygate_unloaded
  __ptygate_ended=1
  __ptygate_arm
  return "$status"
}

# A command may have replaced any of this, for instance by reading ~/.bashrc again.
__ptygate_arm() {
  [[ ${BASH_ALIASES[__pg]-} == "$__ptygate_trigger" ]] || builtin alias __pg="$__ptygate_trigger"
  builtin shopt -s expand_aliases
  if [[ ${PROMPT_COMMAND[98]-} != "$__ptygate_last" ]]; then
    PROMPT_COMMAND=("${PROMPT_COMMAND[@]/"$__ptygate_last"/}")
    PROMPT_COMMAND[98]=$__ptygate_last
  fi
  # What the user's own hook prints would otherwise pass for the output of a typed command.
  if [[ ${PROMPT_COMMAND-} && $PROMPT_COMMAND != "$__ptygate_first"* ]]; then
    builtin printf -v PROMPT_COMMAND %s "$__ptygate_first${PROMPT_COMMAND//"$__ptygate_first"/}"
  fi
  if [[ ${HISTFILE-} != "$__ptygate_history" ]]; then
    builtin history -c
    builtin export HISTFILE="$__ptygate_history" || builtin set +o history
  fi
}

__ptygate_wrap() {
  local text=${!1-}
  text=${text//"$2"/}
  builtin printf -v "$1" %s "$2${text//"$3"/}$3"
}

__ptygate_report() {
  local status=$?
  [[ $__ptygate_ended ]] || __ptygate_end "$status"
  return "$status"
}

__ptygate_prompt() {
  local status=$?
  [[ $__ptygate_ended ]] || __ptygate_end "$status"
  __ptygate_ended=
  if [[ ${PS0-}${PS1-}${PS2-} != "$__ptygate_prompts" ]]; then
    local open='\e]'"$__ptygate_opener;" close="$__ptygate_nonce"'\a'
    __ptygate_wrap PS0 '' "${open}C$close"
    __ptygate_wrap PS1 "\\[${open}S$close\\]" "\\[${open}P$close\\]"
    __ptygate_wrap PS2 "\\[${open}S$close\\]" "\\[${open}M$close\\]"
    __ptygate_prompts=$PS0$PS1$PS2
  fi
  # After `exec 2>file` the prompts, and the marks in them, go to that file.
  __ptygate_mute=
  [[ -t 9 ]] || { __ptygate_mute=1 && __ptygate_mark Q; }
}

# `builtin eval … && :` leaves `set -e` in force within the text, yet does not apply it to eval itself.
__ptygate_trigger='{ __ptygate_load && :; } 2>/dev/null; \builtin eval -- "$__ptygate_text"'"$__ptygate_redirect"' && :; { __ptygate_end && :; } 2>/dev/null'
__ptygate_first=$'{ __ptygate_report && :; } 2>/dev/null\n'
__ptygate_last='{ __ptygate_prompt && :; } 9>&2 2>/dev/null'
__ptygate_turn=0 __ptygate_ended= __ptygate_mute= __ptygate_prompts=-
# A line feed must submit a line, whatever the user has bound to Ctrl+J.
builtin bind '"\C-j": accept-line' 2>/dev/null || :
builtin history -c
HISTIGNORE="${HISTIGNORE:+$HISTIGNORE:}*__pg"
builtin unset TMOUT
__ptygate_arm
__ptygate_mark "H${__ptygate_key}bash"
