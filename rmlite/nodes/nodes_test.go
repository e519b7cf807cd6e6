package nodes_test

import (
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/internal/rmtest"
	"github.com/rung/rung/rmlite/issuer"
	"github.com/rung/rung/rmlite/nodes"
)

func TestADrainSaysWhoAskedAndOnlyANodeThatHasLeftIsForgotten(t *testing.T) {
	r := rmtest.Start(t)
	n := &nodes.Nodes{Loop: r.Loop, Links: r.Links, Issuer: &issuer.Issuer{Ledger: r.Ledger}}
	node := r.Join("n1")
	drain := func(request *api.DrainRequest) error {
		_, err := n.Drain(rmtest.Root, request)
		return err
	}
	r.Refused(errs.NotFound, drain(&api.DrainRequest{Node: "n2"}))
	r.Refused(errs.Invalid, drain(&api.DrainRequest{Node: "n1", Reason: strings.Repeat("x", 1001)}))
	r.Must(drain(&api.DrainRequest{Node: "n1", Reason: "a new disk"}))
	detail, err := n.Get("n1")
	if r.Must(err); !strings.Contains(detail.Node.Reason, "root") || !strings.Contains(detail.Node.Reason, "a new disk") {
		t.Errorf("the node says %q", detail.Node.Reason)
	}

	r.Refused(errs.Precondition, n.Forget(rmtest.Root, "n1"))
	node.HangUp()
	if err := <-node.Ended; err == nil {
		t.Error("the link ended with no cause")
	}
	r.Must(n.Forget(rmtest.Root, "n1"))
	page, err := n.List(&api.ListNodesRequest{})
	if r.Must(err); len(page.Nodes) > 0 || r.Links.IsTaskAccount(rmtest.AccountUID) {
		t.Errorf("the node or its account is still known: %v", page.Nodes)
	}
}
