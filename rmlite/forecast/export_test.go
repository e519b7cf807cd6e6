package forecast

// RunFor lets a replay, which asks about one job at a time, skip the forecasts of the rest.
var RunFor = runFor
