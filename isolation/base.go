package isolation

import (
	"crypto/rand"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/oci"
	"github.com/rung/rung/isolation/internal/wire"
)

// baseSuffix names an image's base layer after its root.
const baseSuffix = ".base"

// supplyBase has libcontainer build an image's base layer, the first time that the image is used.
func (h *Host) supplyBase(image wire.Image, owner wire.Account) error {
	_, err, _ := h.bases.Do(image.Base, func() (any, error) {
		if unix.Access(image.Base, unix.F_OK) == nil {
			return nil, nil
		}
		return nil, h.buildBase(image, owner)
	})
	return err
}

// buildBase makes the layer whole or not at all. Its draft has a name of its own, since the helper of an agent that
// was killed may still be writing another.
func (h *Host) buildBase(image wire.Image, owner wire.Account) error {
	name := rand.Text()
	order := oci.Order{
		Root: image.Root, Base: image.Base + "-" + name, Account: owner,
		Stage: h.dirs.root(), Scratch: h.node.inits().Child(name),
	}
	err := order.Scratch.Make()
	if err == nil {
		err = oci.BuildBase(order)
	}
	if err == nil {
		err = os.Rename(order.Base, image.Base)
	}
	return errors.Join(err, clearGroup(order.Scratch), removeTree(order.Base))
}
