# Under Landlock nothing can be mounted over ssh's configuration, so ssh, scp and sftp start here. A later -F overrides
# this one. A command that was approved to leave the sandbox may keep its PATH, but has no broker.
if [ -f "${PTYGATE_BROKER_FOLDER-}/ssh.sh" ]; then
  . "$PTYGATE_BROKER_FOLDER/ssh.sh"
  set -- -F "$PTYGATE_BROKER_FOLDER/ssh_config" "$@"
fi
IFS=:
set -f
for folder in $PATH; do
  [ -e "$folder/ssh-client.sh" ] || [ ! -x "$folder/${0##*/}" ] || exec "$folder/${0##*/}" "$@"
done
echo "${0##*/}: not found" >&2
exit 127
