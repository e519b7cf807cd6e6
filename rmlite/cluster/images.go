package cluster

import "github.com/rung/rung/api"

// AgreeOnImage returns the first digest that any node has offered for an attempt's image in its job.
// An empty digest only asks.
func (c *Cluster) AgreeOnImage(node string, id *api.AttemptID, digest string) (string, error) {
	grant, err := c.Grant(node, id)
	if err != nil {
		return "", err
	}
	j, ref := c.job(id.Job), grant.Stage.Image
	if j.ImageDigests[ref] == "" && digest != "" {
		if j.ImageDigests == nil {
			j.ImageDigests = map[string]string{}
		}
		j.ImageDigests[ref] = digest
		c.save(j)
	}
	return j.ImageDigests[ref], nil
}
