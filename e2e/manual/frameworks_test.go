//go:build frameworks

package manual

func init() { tags["frameworks"] = true }
