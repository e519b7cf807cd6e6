//go:build frameworks

package manual

func init() { delete(absentTags, "frameworks") }
