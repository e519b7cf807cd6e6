package rmconn

import "slices"

// Unknown returns those of the RMs that one has named which are not among the known. A caller that reaches that one
// at another address than it gives for itself, as through a proxy, cannot trust the others' either.
func Unknown(from string, named, known []string) []string {
	if !slices.Contains(named, from) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(named), func(address string) bool { return slices.Contains(known, address) })
}

// Learn makes the connection use the further RMs that answers name, and tells learned of all that are then alive.
// Call it before the first call.
func (c *Conn) Learn(learned func(alive []string)) { c.learned = learned }

func (c *Conn) endpoints() []*endpoint { return *c.rms.Load() }

func (c *Conn) learn(from *endpoint, named []string) {
	if c.learned == nil || len(named) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	rms := slices.Clip(c.endpoints())
	known := make([]string, len(rms))
	for i, rm := range rms {
		known[i] = rm.address
	}
	unknown := Unknown(from.address, named, known)
	if len(unknown) == 0 || c.closed {
		return
	}
	for _, address := range unknown {
		if rm, err := dial(address, c.tls); err == nil {
			rms = append(rms, rm)
		}
	}
	c.rms.Store(&rms)
	c.route.Grow(len(rms))
	c.followAll()
	c.learned(named)
}
