#!/bin/sh
# Turns the lines that a collector, rsyslog or Vector received from one log into a folder for `ptygate audit verify`.
# Usage: sh rebuild-log.sh NEW_FOLDER < received.jsonl
set -eu
export LC_ALL=C
folder=${1:?name a new folder for the log}
mkdir -- "$folder"
cd -- "$folder"

# In order of `seq`, less exact repeats. Two different lines with one `seq` both stay, and fail the check.
# A file begins at each `start` checkpoint, except after a torn line: that was never sent, so no file can end with it.
sort -t: -k3,3n | uniq | awk -F'"' '
  NR == 1 || ($16 == "checkpoint" && $20 == "start" && !/"torn":/) {
    if (file) close(file)
    file = sprintf("%012.0f.jsonl", substr($5, 2) + 0)
  }
  { print >> file }'
