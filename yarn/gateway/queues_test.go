package gateway

import (
	"fmt"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/hadooppb"
)

func nestedView() queueView {
	view := queueView{queues: []*api.Queue{
		{Name: "default", Weight: 1}, {Name: "lab", Weight: 3, HasChildren: true},
		{Name: "lab.bio", Parent: "lab", Weight: 1}, {Name: "lab.etl", Parent: "lab", Weight: 1}, {Name: "etl", Weight: 4},
	}}
	for _, queue := range []string{"default", "lab.bio", "lab.etl", "etl"} {
		view.unfinished = append(view.unfinished, &hadooppb.ApplicationReport{Queue: &queue})
	}
	return view
}

func TestANestedQueueIsFoundByEachOfYARNsNames(t *testing.T) {
	view := nestedView()
	for name, want := range map[string]string{
		"lab.bio": "lab.bio", "root.lab.bio": "lab.bio", "bio": "lab.bio", "root.lab": "lab", "root.default": "default", "etl": "etl", "root.bio": "", "io": "",
	} {
		if got := view.find(name).GetName(); got != want {
			t.Errorf("%q finds %q, want %q", name, got, want)
		}
		filter := &hadooppb.GetApplicationsRequest{Queues: []string{name}}
		if listed := matches(filter, view.unfinished[1]); listed != (want == "lab.bio") {
			t.Errorf("a listing of %q has the application in lab.bio: %v", name, listed)
		}
	}
}

func TestAParentQueueCountsItsChildrensApplications(t *testing.T) {
	var describe func(infos []*hadooppb.QueueInfo) string
	describe = func(infos []*hadooppb.QueueInfo) (text string) {
		for _, info := range infos {
			text += fmt.Sprintf("(%s %v %d%s)", info.GetQueueName(), info.GetCapacity(), info.QueueStatistics.GetNumAppsSubmitted(), describe(info.ChildQueues))
		}
		return text
	}
	const want = "(default 0.125 1)(lab 0.375 2(lab.bio 0.5 1)(lab.etl 0.5 1))(etl 0.5 1)"
	if got := describe(nestedView().tree("", 2)); got != want {
		t.Errorf("the queues, their capacities and applications are %s, want %s", got, want)
	}
}
