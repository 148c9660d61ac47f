# What fails in this revision, and why. The run fails on any other failure, and on an entry here that passes.
server:
  # ptygate does not declare these optional capabilities, and does not pass on a proxied server's.
  - logging-set-level
  - tools-call-with-logging
  - completion-complete
  - resources-subscribe
  - resources-unsubscribe
  # Resuming a stream is optional. A call whose connection ends is cancelled, so that nothing runs by surprise.
  - server-sse-polling
