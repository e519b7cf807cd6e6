package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

// listedUsers is how many of a queue's users are listed, unless all are asked for.
const listedUsers = 10

type shareJSON struct {
	Name        string   `json:"name"`
	Used        roomJSON `json:"used"`
	Share       float64  `json:"share"`
	PastShare   float64  `json:"past_share"`
	Running     uint64   `json:"running"`
	Waiting     uint64   `json:"waiting"`
	WaitSeconds float64  `json:"wait_seconds"`
}

func shareToJSON(name string, s *api.Share) shareJSON {
	return shareJSON{
		name, roomToJSON(s.GetUsed()), s.GetFraction(), s.GetPastFraction(), s.GetRunning(), s.GetWaiting(), s.GetWait().AsDuration().Seconds(),
	}
}

type queueJSON struct {
	shareJSON
	Parent             string            `json:"parent,omitempty"`
	HasChildren        bool              `json:"has_children"`
	Weight             float64           `json:"weight"`
	Guarantee          roomJSON          `json:"guarantee"`
	Cap                roomJSON          `json:"cap"`
	Forbids            []string          `json:"forbids,omitempty"`
	UserCap            roomJSON          `json:"user_cap"`
	Closed             bool              `json:"closed"`
	Paused             bool              `json:"paused"`
	DefaultTimeSeconds float64           `json:"default_time_seconds,omitempty"`
	MaxTimeSeconds     float64           `json:"max_time_seconds,omitempty"`
	Nodes              []string          `json:"nodes,omitempty"`
	Constraints        map[string]string `json:"constraints,omitempty"`
	Users              []shareJSON       `json:"users"`
}

func queueToJSON(q *api.Queue) queueJSON {
	return queueJSON{
		shareJSON: shareToJSON(q.Name, q.Share), Parent: q.Parent, HasChildren: q.HasChildren, Weight: q.Weight,
		Guarantee: roomToJSON(q.Guarantee), Cap: roomToJSON(q.Cap), Forbids: q.Forbids, UserCap: roomToJSON(q.UserCap),
		Closed: q.Closed, Paused: q.Paused, Nodes: q.Nodes, Constraints: q.Constraints,
		DefaultTimeSeconds: q.DefaultTime.AsDuration().Seconds(), MaxTimeSeconds: q.MaxTime.AsDuration().Seconds(),
		Users: mapped(usersByShare(q), func(user string) shareJSON { return shareToJSON(user, q.Users[user]) }),
	}
}

func usersByShare(q *api.Queue) []string {
	return slices.SortedFunc(maps.Keys(q.Users), func(a, b string) int {
		return cmp.Or(cmp.Compare(q.Users[b].GetFraction(), q.Users[a].GetFraction()), cmp.Compare(a, b))
	})
}

func (a *app) queuesCommand() *cobra.Command {
	var everyone bool
	command := &cobra.Command{
		Use:   "queues",
		Short: "List the queues, with their shares and largest users",
		Long: `List the queues, each before those beneath it. SHARE is the part of the cluster that is held now, and PAST its
average over the recent past. WAIT is the longest that a task has been waiting. TERMS are the queue's other
settings, such as its time limits and its nodes.`,
		Example: "  rung queues",
		Args:    takes(0, 0),
		RunE: a.online(func(ctx context.Context, c *client.Client, _ []string) error {
			reply, err := c.ListQueues(ctx, &emptypb.Empty{})
			if err != nil {
				return err
			}
			if a.json {
				return writeJSON(a.out, mapped(reply.Queues, queueToJSON))
			}
			t := a.table("QUEUE", "USER", "SHARE", "PAST", "CPU", "MEMORY", resourcesColumn,
				"RUNNING", "WAITING", "WAIT", "WEIGHT", "GUARANTEE", "CAP", "TERMS")
			for _, queue := range reply.Queues {
				t.row(append(shareRow(queue.Name, "", queue.Share),
					strconv.FormatFloat(queue.Weight, 'g', -1, 64), cmp.Or(bound(queue.Guarantee), "-"), capOf(queue), termsOf(queue))...)
				for i, user := range usersByShare(queue) {
					if i < listedUsers || everyone {
						t.row(shareRow(queue.Name, user, queue.Users[user])...)
					}
				}
			}
			t.flush()
			return nil
		}),
	}
	command.Flags().BoolVar(&everyone, "all", false, fmt.Sprintf("list every user, and not the %d largest of each queue", listedUsers))
	return a.withJSON(command)
}

func shareRow(queue, user string, share *api.Share) []string {
	used, wait := share.GetUsed().Value(), "-"
	if share.GetWait() != nil {
		wait = share.Wait.AsDuration().Round(time.Second).String()
	}
	return []string{
		queue, user, fmt.Sprintf("%.0f%%", 100*share.GetFraction()), fmt.Sprintf("%.0f%%", 100*share.GetPastFraction()),
		used.CPU.String(), used.Memory.String(), resourcesOf(used), number(share.GetRunning()), number(share.GetWaiting()), wait,
	}
}

// bound words a guarantee or a cap, in which 0 is none.
func bound(room *api.Room) string {
	return strings.ReplaceAll(room.Value().AsLimit().String(), " and ", ", ")
}

func capOf(queue *api.Queue) string {
	if queue.Closed {
		return "closed"
	}
	parts := []string{bound(queue.Cap)}
	for _, forbidden := range queue.Forbids {
		parts = append(parts, "no "+forbidden)
	}
	return joinStated(parts, ", ")
}

// termsOf words those of a queue's settings that have no column.
func termsOf(queue *api.Queue) string {
	var terms []string
	state := func(stated bool, words string) {
		if stated {
			terms = append(terms, words)
		}
	}
	state(queue.Paused, "paused")
	state(bound(queue.UserCap) != "", bound(queue.UserCap)+" a user")
	state(queue.DefaultTime != nil, "default time "+queue.DefaultTime.AsDuration().String())
	state(queue.MaxTime != nil, "max time "+queue.MaxTime.AsDuration().String())
	state(len(queue.Nodes) > 0, "nodes "+strings.Join(queue.Nodes, ","))
	for _, label := range slices.Sorted(maps.Keys(queue.Constraints)) {
		terms = append(terms, "nodes with "+label+"="+queue.Constraints[label])
	}
	return joinStated(terms, "; ")
}

// joinStated joins the parts that are not empty, or gives a dash.
func joinStated(parts []string, separator string) string {
	return cmp.Or(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator), "-")
}
