"""Exit statuses, which scripts rely on."""

DONE = 0
FAILED = 1
BAD_USAGE = 2
STOPPED = 3
INTERRUPTED = 130

BY_OUTCOME = {
    "done": DONE,
    "failed": FAILED,
    "denied": STOPPED,
    "refused": STOPPED,
    "out_of_budget": STOPPED,
    "interrupted": INTERRUPTED,
}
