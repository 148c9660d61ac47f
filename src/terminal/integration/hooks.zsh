# ptygate's hooks for zsh. They print the marks of ../shell/marks.ts.
\builtin unsetopt aliases

__ptygate_mark() {
  builtin print -rn -- $'\e]'"$__ptygate_opener;$1$__ptygate_nonce"$'\a' >/dev/tty
}

__ptygate_begin() {
  __ptygate_mark "B$__ptygate_key"
  return $1
}

# Nine digits that text which was typed ahead cannot contain. A command can seed RANDOM.
__ptygate_new_challenge() {
  local bytes= byte=
  builtin read -rk 4 -u 0 bytes </dev/urandom
  challenge=0
  for byte in ${(s::)bytes}; do challenge=$((challenge * 256 + #byte)); done
  challenge=$((challenge % 900000000 + 100000000))
}

# On a remote host there is no file to read, so the command is sent once the shell asks for it, between two challenges.
__ptygate_receive() {
  builtin emulate -L zsh
  builtin unsetopt multibyte
  local challenge= part=
  __ptygate_new_challenge
  local mark=$'\e]'"$__ptygate_opener;R$__ptygate_key$challenge$__ptygate_nonce"$'\a'
  __ptygate_text=$__ptygate_unloaded
  until [[ $part == *$challenge* ]]; do
    IFS= builtin read -rs -d '~' "part?$mark" || return
    mark=
  done </dev/tty
  part=${part#*$challenge}
  [[ ${part[-9,-1]} == $challenge ]] && builtin printf -v __ptygate_text %b "${part[1,-10]}"
}

# Whoever watches in tmux sees the command in place of the trigger.
__ptygate_draw() {
  __ptygate_mark "V$__ptygate_key"
  builtin printf '\033[A\r\033[Kagent$ %.2000s\n' "$__ptygate_text" >/dev/tty
  __ptygate_mark W
}

__ptygate_load() {
  local code=$?
  if [[ -n $__ptygate_command ]]; then IFS= builtin read -rd '' __ptygate_text <"$__ptygate_command"; else __ptygate_receive; fi
  [[ -z $__ptygate_draws ]] || __ptygate_draw
  [[ ! -o all_export ]] || builtin typeset -g +x __ptygate_text
  [[ $- != *x* ]] || __ptygate_text="{ __ptygate_begin $code && :; } 2>/dev/null; $__ptygate_text"
  return $code
}

# Reports input that is thrown away, so that ptygate can type a human's part of it again. ESC would end the mark in tmux.
__ptygate_report_unread() {
  local at= text=${1//$'\e'/$'\x1f'}
  for ((at = 1; at <= $#text; at += 1000)); do __ptygate_mark "T$__ptygate_key${text[at,at+999]}"; done
  unread=1
}

# Reports the end, then throws away all input up to the acknowledgement. `read` prints its prompt once echo is off.
__ptygate_discard() {
  builtin emulate -L zsh
  builtin unsetopt multibyte
  local challenge= unread= part= report="$1;$PWD"
  __ptygate_new_challenge
  # Ctrl+C would abandon this hook and leave the input to the prompt. It can also flush the mark, so that is repeated.
  builtin trap '__ptygate_mark "D$__ptygate_key$((++__ptygate_turn))$challenge;$report"' INT
  local mark=$'\e]'"$__ptygate_opener;D$__ptygate_key$((++__ptygate_turn))$challenge;$report$__ptygate_nonce"$'\a'
  until [[ $part == *"$__ptygate_answer$__ptygate_turn$challenge~" ]]; do
    [[ -z $part ]] || __ptygate_report_unread "$part"
    IFS= builtin read -rs -d '~' "part?$mark" && part+='~' || [[ -t 0 ]] || break
    mark=
  done </dev/tty
  [[ $part == "$__ptygate_answer$__ptygate_turn$challenge~" ]] || __ptygate_report_unread "$part"
  [[ -z $unread ]] || __ptygate_mark U
}

__ptygate_end() {
  local code=${1-$?}
  # PROMPT_SP would put its padding into the output of a typed command.
  builtin unsetopt err_exit err_return bang_hist prompt_sp prompt_cr
  # After `exec > >(tee log)` output goes through a pipe, and the mark must not overtake it.
  [[ -t 1 || ! -p /dev/fd/1 ]] || command sleep .05 || :
  __ptygate_discard $code
  # Should the file be unreadable next time, the trigger must not run this command again.
  __ptygate_text=$__ptygate_unloaded
  __ptygate_ended=1
  __ptygate_arm
  return $code
}

# A command may have replaced any of this, for instance by reading ~/.zshrc again.
__ptygate_arm() {
  builtin setopt aliases
  builtin alias __pg="$__ptygate_trigger"
  [[ ${HISTFILE-} == "$__ptygate_history" ]] || builtin export HISTFILE="$__ptygate_history"
  __ptygate_hook
}

__ptygate_hook() {
  builtin emulate -L zsh
  # zsh calls `precmd` before precmd_functions, so what it prints would pass for the output of a typed command.
  if builtin typeset -f precmd >/dev/null; then
    functions[__ptygate_precmd]=$functions[precmd]
    builtin unfunction precmd
  fi
  precmd_functions=(__ptygate_first __ptygate_precmd ${precmd_functions:#__ptygate_*} __ptygate_last)
  preexec_functions=(${preexec_functions:#__ptygate_*} __ptygate_start)
}

# The inner braces keep a hook out of the trace of `set -x`.
__ptygate_first() {
  {
    local code=$?
    [[ -n $__ptygate_ended ]] || __ptygate_end $code || :
    __ptygate_ended=
  } 2>/dev/null
}

__ptygate_wrap() {
  local open=$'%{\e]'"$__ptygate_opener;" close="$__ptygate_nonce"$'\a%}'
  builtin typeset -g "$1=${open}S$close${${(P)1}//"$open"?"$close"/}$open$2$close"
}

__ptygate_wrap_all() {
  builtin emulate -L zsh
  [[ $PS1$PS2$RPS1$RPROMPT != "$__ptygate_prompts" ]] || return 0
  __ptygate_wrap PS1 P
  __ptygate_wrap PS2 M
  [[ -z $RPROMPT ]] || __ptygate_wrap RPROMPT P
  [[ -z $RPS1 ]] || __ptygate_wrap RPS1 P
  __ptygate_prompts=$PS1$PS2$RPS1$RPROMPT
}

__ptygate_last() {
  { __ptygate_wrap_all; } 2>/dev/null
}

__ptygate_start() {
  { __ptygate_mark C; } 2>/dev/null
}

__ptygate_trigger='{ __ptygate_load && :; } 2>/dev/null; \builtin eval -- "$__ptygate_text"'"$__ptygate_redirect"'; { __ptygate_end && :; } 2>/dev/null'
__ptygate_turn=0 __ptygate_ended= __ptygate_prompts=-
# A shell that is adopted after `exec` has already read the user's history.
builtin fc -p "$__ptygate_history" 1000 0
builtin setopt interactive_comments hist_ignore_space no_correct no_correct_all no_check_jobs no_prompt_sp no_print_exit_value
# A line feed must submit a line, whatever the user has bound to Ctrl+J.
builtin bindkey '^J' accept-line 2>/dev/null || :
builtin unset TMOUT
__ptygate_arm
__ptygate_mark "H${__ptygate_key}zsh"
