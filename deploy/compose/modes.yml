# The simulated feed in each FLOWSIEVE_MODE. Compose refuses a mode that is not listed here.
services:
  demo: {scale: 1}
  live: {scale: 0}
