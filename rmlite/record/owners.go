package record

// Users is the prefix of every ByUser.
const Users = "by-user/"

// UserOf returns the user of a key under Users.
func UserOf(key string) string { return key[len(Users) : len(key)-len("\x00")-len(Number(0))] }
