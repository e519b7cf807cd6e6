package api

// RMsKey is the key of the trailer in which an RM gives the HOST:PORT of each RM that is alive, where there are several.
const RMsKey = "rung-rms"
