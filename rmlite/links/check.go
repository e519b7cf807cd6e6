package links

import (
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/errs"
)

// BadNodeName refuses a name that is not api.IsNodeName.
func BadNodeName(name string) error {
	return errs.Invalid.Errorf("%.300q cannot be a node's name; use letters, digits, dots, - and _", name)
}

// maxNodeText bounds what a node can make the RM store for itself or for one attempt.
const maxNodeText = 64 * resource.KiB

func checkHello(hello *api.Hello, who auth.Caller) error {
	switch {
	case hello == nil || hello.Offer == nil || hello.Instance == "" || hello.BootId == "":
		return errs.Invalid.New("a link must begin with a whole hello")
	case !api.IsNodeName(hello.Node):
		return BadNodeName(hello.Node)
	case !who.MayActAsNode(hello.Node):
		return errs.Denied.Errorf("this certificate is node %q's, not %q's; use that --name, or join again", who.Name, hello.Node)
	case len(hello.Instance)+len(hello.BootId)+len(hello.Process)+len(hello.Version)+len(hello.Address) > int(maxNodeText):
		return errs.Invalid.New("the hello is too large")
	}
	return checkOffer(hello.Offer)
}

func checkOffer(offer *api.Offer) error {
	most := resource.Room{CPU: jobspec.MaxCPU, Memory: jobspec.MaxMemory, GPUs: resource.MaxGPUs}
	for _, room := range []resource.Room{offer.GetRoom().Value(), offer.GetReserve().Value()} {
		if err := room.Counts.Check(); err != nil {
			return errs.Invalid.Errorf("a node cannot offer that: %v", err)
		}
		if room.Negative() || !most.AsLimit().Allows(room) {
			return errs.Invalid.Errorf("a node cannot offer %s", room)
		}
	}
	if proto.Size(offer) > int(4*maxNodeText) {
		return errs.Invalid.New("the node's labels, mounts and checks are too large")
	}
	return nil
}

func checkReport(report *api.Report) error {
	for _, ended := range report.Ended {
		if ended.GetResult().GetCause() == api.Cause_CAUSE_UNSPECIFIED || proto.Size(ended) > int(maxNodeText/4) {
			return errs.Invalid.Errorf("the result of attempt %s has no cause, or is too large", ended.GetId().Key())
		}
	}
	return checkOffer(report.Offer)
}
