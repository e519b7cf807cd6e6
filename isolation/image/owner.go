package image

import "context"

// ownedBy is a source whose image is unpacked for one owner. Each owner has a copy, and so keys, of their own.
type ownedBy struct {
	source
	owner Owner
}

func (o ownedBy) own(key requestKey) requestKey {
	if key != (requestKey{}) {
		key.owner = o.owner
	}
	return key
}

func (o ownedBy) key() requestKey { return o.own(o.source.key()) }

func (o ownedBy) lookUp(ctx context.Context, config Config) (requestKey, bool) {
	key, ok := o.source.lookUp(ctx, config)
	return o.own(key), ok
}

func (o ownedBy) open(ctx context.Context, config Config, scratch workspace) (*contents, error) {
	c, err := o.source.open(ctx, config, scratch)
	if err == nil {
		c.key, c.owner = o.own(c.key), o.owner
	}
	return c, err
}
