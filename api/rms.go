package api

// RMsKey is the key of the trailer in which an RM gives the HOST:PORT of each RM that is alive, where there are several.
const RMsKey = "rung-rms"

// TermEndedKey is the key of a trailer that tells a stream which a leader had served from one which a standby refused.
const TermEndedKey = "rung-term-ended"
