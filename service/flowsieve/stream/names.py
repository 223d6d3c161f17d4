"""What the stream is called in Redis, and what a sensor may do to it."""

STREAM = "flowsieve:flows"
DEAD_LETTERS = "flowsieve:dead-letters"
GROUP = "workers"

#: A line for redis.conf or an ACL file. Replace PASSWORD.
SENSOR_ACL = f"user sensor on >PASSWORD resetchannels ~{STREAM} -@all +xadd +xlen"
