#!/bin/sh
# OpenSSH runs this for each question, also for a jump host's. It passes the question on in a mark (../shell/marks.ts), so
# that no text from a server can pass for one, and takes one line for the answer.
mark() { printf '\033]7717;%s;%s%s\007' "$PTYGATE_LINK" "$1" "$PTYGATE_LINK" >/dev/tty; }

case ${SSH_ASKPASS_PROMPT-} in
  connected) mark L; exit ;;
  none) mark "N$1"; exit ;;
  confirm) kind=Y ;;
  *) kind=A ;;
esac
stty -echo </dev/tty
mark "$kind$1"
IFS= read -r answer </dev/tty || exit 1
stty echo </dev/tty
printf '%s\n' "$answer"
