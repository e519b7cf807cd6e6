package trust

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/store"
)

// world drives a ledger, and remembers what was promised.
type world struct {
	ledger *Ledger
	stored map[string][]byte
	now    time.Time
	// left and ends are each token's uses and expiry.
	left map[string]uint32
	ends map[string]time.Time
	// until is when each key stops counting. It is zero once the key is revoked.
	until map[string]time.Time
	names map[string]string
}

var terms = Terms{Lifetime: 10 * time.Hour, NodeExpiry: time.Minute}

func idOf(kind string, n int) string { return fmt.Sprintf("%s%012d", kind, n) }

func (w *world) commit(ops []store.Op) {
	for _, op := range ops {
		if w.stored[op.Key] = op.Value; op.Value == nil {
			delete(w.stored, op.Key)
		}
	}
}

func (w *world) counts(key string) bool { return !w.now.After(w.until[key]) }

func (w *world) mint(t *rapid.T) {
	id, uses := idOf("token", len(w.left)), rapid.Uint32Range(1, 3).Draw(t, "uses")
	_, ops, err := w.ledger.AddToken(id, &api.CreateTokenRequest{Role: api.Role_ROLE_NODE, Uses: uses, Ttl: durationpb.New(5 * time.Hour)}, "root", w.now)
	if err != nil {
		t.Fatal(err)
	}
	w.left[id], w.ends[id] = uses, w.now.Add(5*time.Hour)
	w.commit(ops)
}

func drawKey(t *rapid.T) string  { return idOf("key", rapid.IntRange(0, 7).Draw(t, "key")) }
func drawName(t *rapid.T) string { return rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name") }

func (w *world) join(t *rapid.T) {
	a := Applicant{
		Token: idOf("token", len(w.left)-rapid.IntRange(0, 2).Draw(t, "token")), Key: drawKey(t), Node: drawName(t),
		Presence: Presence(rapid.IntRange(int(Unknown), int(Lost)).Draw(t, "presence")),
	}
	repeat := w.counts(a.Key) && w.names[a.Key] == a.Node
	_, ops, err := w.ledger.Join(a, terms, w.now)
	if repeat || err != nil {
		if len(ops) > 0 || (repeat && err != nil) {
			t.Fatalf("a join that was repeated (%v) or refused (%v) stored %d records", repeat, err, len(ops))
		}
		return
	}
	if w.left[a.Token] == 0 || w.now.After(w.ends[a.Token]) || w.names[a.Key] != "" || a.Presence == Linked {
		t.Fatalf("%+v was let in", a)
	}
	for key, name := range w.names {
		if name == a.Node && w.counts(key) && a.Presence != Lost {
			t.Fatalf("%+v took the name of %s", a, key)
		} else if name == a.Node {
			w.until[key] = time.Time{}
		}
	}
	w.left[a.Token]--
	w.names[a.Key], w.until[a.Key] = a.Node, w.now.Add(terms.Lifetime)
	w.commit(ops)
}

func (w *world) renew(t *rapid.T) {
	key := drawKey(t)
	renewed, ops, err := w.ledger.Renew(key, terms.Lifetime, w.now)
	if (err == nil) != w.counts(key) {
		t.Fatalf("renewing %s: %v", key, err)
	} else if err == nil {
		if w.until[key] = renewed.ExpiresAt.AsTime(); w.until[key].Sub(w.now) < terms.Lifetime*9/10 {
			t.Fatalf("%s was renewed only until %v", key, w.until[key])
		}
	}
	w.commit(ops)
}

func (w *world) revoke(t *rapid.T) {
	name := drawName(t)
	_, ops, _ := w.ledger.Revoke(&api.RevokeRequest{Target: &api.RevokeRequest_Node{Node: name}}, "by root") // There may be none.
	for key := range w.until {
		if w.names[key] == name {
			w.until[key] = time.Time{}
		}
	}
	w.commit(ops)
}

func (w *world) restart(t *rapid.T) {
	var all []*api.Credential
	for _, key := range slices.Sorted(maps.Keys(w.stored)) {
		all = append(all, &api.Credential{})
		if err := proto.Unmarshal(w.stored[key], all[len(all)-1]); err != nil {
			t.Fatal(err)
		}
	}
	w.ledger = NewLedger(all...)
}

func (w *world) check(t *rapid.T) {
	for key := range w.until {
		if _, validity, err := w.ledger.Holder(key, w.now); (err == nil && validity.Err() == nil) != w.counts(key) {
			t.Fatalf("%s counts until %v, and at %v gets: %v", key, w.until[key], w.now, err)
		}
	}
	for token := range w.left {
		if _, _, err := w.ledger.Holder(token, w.now); err == nil {
			t.Fatalf("%s counts as a key", token)
		}
	}
}

func newWorld() *world {
	return &world{
		ledger: NewLedger(), stored: map[string][]byte{}, now: time.Unix(1e9, 0),
		left: map[string]uint32{}, ends: map[string]time.Time{}, until: map[string]time.Time{}, names: map[string]string{},
	}
}

func TestOnlyKeysThatJoinedFairlyCountThroughRestarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld()
		w.mint(t)
		t.Repeat(map[string]func(*rapid.T){
			"mint": w.mint, "join": w.join, "join more": w.join, "renew": w.renew, "revoke": w.revoke, "restart": w.restart, "": w.check,
			"wait": func(t *rapid.T) { w.now = w.now.Add(time.Duration(rapid.IntRange(1, 6).Draw(t, "hours")) * time.Hour) },
		})
		w.now = w.now.Add(terms.Lifetime + keepExpired + time.Hour)
		if w.mint(t); len(w.stored) != 1 {
			t.Fatalf("%d records outlast their expiry", len(w.stored)-1)
		}
	})
}

func TestRevokingAnAdminVoidsTheTokensThatTheyMade(t *testing.T) {
	l, now := NewLedger(), time.Unix(1e9, 0)
	request := &api.CreateTokenRequest{Role: api.Role_ROLE_ADMIN, User: "spare", Uses: 1, Ttl: durationpb.New(time.Hour)}
	for _, by := range []string{"gone", "root"} {
		if _, _, err := l.AddToken("from "+by, request, by, now); err != nil {
			t.Fatal(err)
		}
	}
	if _, _, err := l.Revoke(&api.RevokeRequest{Target: &api.RevokeRequest_User{User: "gone"}}, "by root"); err != nil {
		t.Fatal(err)
	}
	for _, try := range []struct {
		Applicant
		admitted bool
	}{{Applicant{Token: "from gone"}, false}, {Applicant{Token: "from root", Node: "n1"}, false}, {Applicant{Token: "from root"}, true}} {
		try.Key = "key"
		if _, _, err := l.Join(try.Applicant, terms, now); (err == nil) != try.admitted {
			t.Errorf("%+v: %v", try, err)
		}
	}
}
