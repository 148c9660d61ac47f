# What fails in this revision, and why. The run fails on any other failure, and on an entry here that passes.
server:
  # ptygate does not declare this optional capability, and does not pass on a proxied server's.
  - completion-complete
  # These want the fixture's own key for a question. ptygate asks under a key of its own, and other scenarios cover that.
  - input-required-result-basic-elicitation
  - input-required-result-ignore-extra-params
  # A proxied server's request for roots is always refused, and its questions are put one at a time.
  - input-required-result-basic-list-roots
  - input-required-result-multiple-input-requests
  # No tool of ptygate's needs a capability. A proxied server is told that the client lacks one, and chooses its answer.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
