package cli

import (
	"fmt"
	"strings"

	"github.com/rung/rung/internal/resource"
)

// resourcesColumn holds GPUs and counted resources. A table leaves it out if no row has any.
const resourcesColumn = "RESOURCES"

// resourcesOf words the GPUs and counts of a room, as in gpus=2,matlab=1.
func resourcesOf(room resource.Room) string {
	return strings.Join(mapped(room.Extra().Dimensions(), func(d resource.Dimension) string {
		return fmt.Sprintf("%s=%d", d.Key, room.Amount(d))
	}), ",")
}

// resourcesUsed words how many of them are in use, as in gpus=1/2.
func resourcesUsed(used, room resource.Room) string {
	return strings.Join(mapped(room.Max(used).Extra().Dimensions(), func(d resource.Dimension) string {
		return fmt.Sprintf("%s=%d/%d", d.Key, used.Amount(d), room.Amount(d))
	}), ",")
}
