"""What the stream is called in Redis, and what a sensor may do to it."""

STREAM = "flowsieve:flows"
DEAD_LETTERS = "flowsieve:dead-letters"
GROUP = "workers"

#: A line for redis.conf or an ACL file. Replace PASSWORD.
SENSOR_ACL = f"user sensor on >PASSWORD resetchannels ~{STREAM} -@all +xadd +xlen"

#: Senders wait while the stream holds this many batches. Nothing in it is ever trimmed.
MAX_ENTRIES = 500
#: The oldest dead letters make way for new ones.
MAX_DEAD_LETTERS = 100
