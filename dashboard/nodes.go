package dashboard

import "context"

// node is what the map and the list show. The contract's JSON would be three times as large, and slower to make.
type node struct {
	Name       string   `json:"name"`
	State      string   `json:"state"`
	Rack       string   `json:"rack"`
	Conditions []string `json:"conditions,omitempty"`
	Attention  bool     `json:"needsAttention,omitempty"`
	CPU        int64    `json:"cpu"`
	UsedCPU    int64    `json:"usedCpu"`
	Memory     int64    `json:"memory"`
	UsedMemory int64    `json:"usedMemory"`
	GPUs       int64    `json:"gpus,omitempty"`
	UsedGPUs   int64    `json:"usedGpus,omitempty"`
	Attempts   uint32   `json:"attempts"`
}

func (s *Server) nodes(ctx context.Context, _ struct{}) ([]node, error) {
	nodes := []node{}
	for n, err := range s.client.Nodes(ctx) {
		if err != nil {
			return nil, err
		}
		var conditions []string
		for _, condition := range n.Conditions {
			conditions = append(conditions, condition.Sentence())
		}
		nodes = append(nodes, node{
			Name: n.Name, State: n.State.Word(), Rack: n.Rack, Conditions: conditions, Attention: n.NeedsAttention,
			CPU: n.Room.GetMillicores(), UsedCPU: n.Used.GetMillicores(),
			Memory: n.Room.GetMemoryBytes(), UsedMemory: n.Used.GetMemoryBytes(),
			GPUs: n.Room.GetGpus(), UsedGPUs: n.Used.GetGpus(), Attempts: n.Attempts,
		})
	}
	return nodes, nil
}
