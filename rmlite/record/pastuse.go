package record

// HotPastUse is the prefix of each queue's PastUse, by the queue's full name.
const HotPastUse = Hot + "past/"
