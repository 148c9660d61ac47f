# ptygate's hooks for a POSIX shell, whose one hook is the expansion of its prompt. They print the marks of
# ../shell/marks.ts, and never leave a complete one in a variable.

__ptygate_mark() {
  \command printf '\033]%s;%s%s\007' "$__ptygate_opener" "$1" "$__ptygate_nonce" >/dev/tty
}

__ptygate_begin() {
  __ptygate_mark "B$__ptygate_key"
  return "$1"
}

# Runs in a subshell. Nine digits that text which was typed ahead cannot contain. Linux needs no program for them.
__ptygate_new_challenge() {
  IFS=- \command read -r challenge line </proc/sys/kernel/random/uuid ||
    challenge=$(\command -p od -An -N4 -tx4 /dev/urandom)
  challenge=$((0x${challenge##* } % 900000000 + 100000000))
}

# Runs in a subshell. On a remote host there is no file to read, so the command is sent once the shell asks for it,
# between two challenges.
__ptygate_receive() {
  \command -p stty -echo icanon -inlcr
  __ptygate_new_challenge
  __ptygate_mark "R$__ptygate_key$challenge"
  while IFS= \command read -r line || \command test -t 0; do
    case $line in *"$challenge") break ;; esac
  done
  while IFS= \command read -r line && \command test "$line" != "~$challenge"; do \command printf %b "$line"; done
  \command -p stty echo
  \command test "$line" = "~$challenge" && \command printf .
} </dev/tty

# Whoever watches in tmux sees the command in place of the trigger.
__ptygate_draw() {
  __ptygate_mark "V$__ptygate_key"
  \command printf '\033[A\r\033[Kagent$ %.2000s\n' "$__ptygate_text" >/dev/tty
  __ptygate_mark W
}

__ptygate_load() {
  __ptygate_status=$?
  __ptygate_text=$__ptygate_unloaded
  if \command test -z "$__ptygate_command"; then
    __ptygate_rest=$(__ptygate_receive) && __ptygate_text=${__ptygate_rest%.}
  elif \command test -r "$__ptygate_command"; then \. "$__ptygate_command"; fi
  \command test -z "$__ptygate_draws" || __ptygate_draw
  __ptygate_mark C
  case $- in *x*) __ptygate_text="{ __ptygate_begin $__ptygate_status && :; } 2>/dev/null; $__ptygate_text" ;; esac
  return "$__ptygate_status"
}

# Runs in a subshell. Reports the end, then throws away all input up to the acknowledgement. That input is reported, so that
# ptygate can type a human's part of it again. Its last line feed belongs to the acknowledgement.
__ptygate_end() {
  \set +e
  \command -p stty -echo icanon -inlcr -igncr
  __ptygate_new_challenge
  __ptygate_mark "D$__ptygate_key$2$challenge;$1;${PWD-}"
  unread= before=
  while IFS= \command read -r line && after='\n' || { after= && \command test -t 0; }; do
    case $line in "$__ptygate_answer$2$challenge~") break ;; esac
    case $before$line in ?*)
      \command printf "\033]%s;T%s$before%.4096s%s\007" "$__ptygate_opener" "$__ptygate_key" "$line" "$__ptygate_nonce" >/dev/tty
      unread=1
      ;;
    esac
    before=$after
  done
  \command -p stty echo icrnl isig
  case $unread in ?*) __ptygate_mark U ;; esac
  \command test -t 9 || __ptygate_mark Q
} </dev/tty

# A command may have replaced any of this.
__ptygate_arm() {
  __ptygate_status=$?
  \set +e
  if \command test -p /dev/fd/1; then \command -p sleep .05; fi
  \alias __pg="$__ptygate_trigger"
  \command export HISTFILE="$__ptygate_history"
  case ${PS1-} in
    "$__ptygate_before"*"$__ptygate_after") ;;
    *"$__ptygate_before"*"$__ptygate_after"*)
      __ptygate_rest=${PS1#*"$__ptygate_before"}
      PS1=$__ptygate_before${PS1%%"$__ptygate_before"*}${__ptygate_rest%%"$__ptygate_after"*}${PS1##*"$__ptygate_after"}$__ptygate_after
      ;;
    *) PS1=$__ptygate_before${PS1-}$__ptygate_after ;;
  esac
  PS2=$__ptygate_continued
  return "$__ptygate_status"
}

# \001 and \002 tell Readline which characters have no width.
__ptygate_open=$(\command printf "${BASH_VERSION:+\\001}\\033")
__ptygate_close=$(\command printf "\\007${BASH_VERSION:+\\002}")
__ptygate_in_prompt() {
  \command printf '${__ptygate_open+$__ptygate_open]$__ptygate_opener;%s$__ptygate_nonce$__ptygate_close}' "$1"
}
# The first expansion shows nothing. It counts the turn, which the subshell could not.
__ptygate_before='${__ptygate_any#${__ptygate_any%$((__ptygate_turn+=1))}}$({ __ptygate_end $? $__ptygate_turn; } 9>&2 2>/dev/null)'$(__ptygate_in_prompt S)
__ptygate_after=$(__ptygate_in_prompt P)
__ptygate_continued="$(__ptygate_in_prompt S)> $(__ptygate_in_prompt M)"
__ptygate_trigger='{ __ptygate_load && :; } 2>/dev/null; \command eval " $__ptygate_text"'"$__ptygate_redirect"'; { __ptygate_arm && :; } 2>/dev/null'
__ptygate_turn=0 __ptygate_any=x
case ${BASH_VERSION-} in ?*) \set +H && \history -c && \shopt -s expand_aliases promptvars ;; esac
__ptygate_arm
__ptygate_mark "H${__ptygate_key}sh"
