package console

import (
	"sync"
	"time"
)

// remindEvery is the least time between two reminders with the same text.
const remindEvery = time.Minute

type reminders struct {
	sync.Mutex
	said map[string]time.Time
}

// Remind is Note for what many calls may have to say at once, or again and again.
func (c *Console) Remind(text string) {
	c.reminders.Lock()
	defer c.reminders.Unlock()
	if time.Since(c.reminders.said[text]) >= remindEvery {
		c.reminders.said[text] = time.Now()
		c.Note(text)
	}
}
