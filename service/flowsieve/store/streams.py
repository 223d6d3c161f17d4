"""What the stream is called in Redis, and how long it may grow."""

STREAM = "flowsieve:flows"
DEAD_LETTERS = "flowsieve:dead-letters"
GROUP = "workers"

#: Senders wait while the stream holds this many batches. Nothing in it is ever trimmed.
MAX_ENTRIES = 500
#: The oldest dead letters make way for new ones.
MAX_DEAD_LETTERS = 100
