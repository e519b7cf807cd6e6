package app

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/yarn/hadooppb"
)

func TestYARNsResourceTypesAreGPUsAndCounts(t *testing.T) {
	size := &hadooppb.Resource{Memory: new(int64(2048)), VirtualCores: new(int32(2)), ResourceValueMap: []*hadooppb.ResourceInformation{
		{Key: new("yarn.io/gpu"), Value: new(int64(2)), Units: new("")}, {Key: new("yarn.io/fpga"), Value: new(int64(1)), Units: new("")},
	}}
	room, err := Room(size)
	if err != nil || room.Value().String() != "2 CPU, 2GiB, 2 GPUs and 1 yarn.io/fpga" || !proto.Equal(Resource(room), size) {
		t.Errorf("got %v, %v", room, err)
	}
	size.ResourceValueMap[1].Units = new("Gi")
	if room, err := Room(size); err == nil {
		t.Errorf("an amount with a unit gave %v", room)
	}
}
