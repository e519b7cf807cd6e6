package launcher

import (
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// rooms counts what is taken of the ordinary room and of the cleanup reserve.
type rooms struct {
	room, reserve         resource.Room
	roomUsed, reserveUsed resource.Room
	// shares is what each user holds of the reserve.
	shares map[string]resource.Room
}

func newRooms(room, reserve resource.Room) rooms {
	return rooms{room: room, reserve: reserve, shares: map[string]resource.Room{}}
}

func (r *rooms) couldHold(request Request) bool {
	return request.Size.Fits(r.room) || r.suitsReserve(request)
}

func (r *rooms) suitsReserve(request Request) bool {
	return request.Lane == lane.Cleanup && lane.SuitsReserve(request.Size, request.TimeLimit, r.reserve)
}

func (r *rooms) roomAdmits(request Request) bool {
	return request.Size.Fits(r.room.Sub(r.roomUsed))
}

func (r *rooms) reserveAdmits(request Request) bool {
	return r.suitsReserve(request) &&
		r.reserveUsed.Add(request.Size).Fits(r.reserve) &&
		r.shares[request.User].Add(request.Size).Fits(lane.UserShare(r.reserve))
}

func (r *rooms) take(request Request, inReserve bool) {
	if !inReserve {
		r.roomUsed = r.roomUsed.Add(request.Size)
		return
	}
	r.reserveUsed = r.reserveUsed.Add(request.Size)
	r.shares[request.User] = r.shares[request.User].Add(request.Size)
}

func (r *rooms) free(request Request, inReserve bool) {
	if !inReserve {
		r.roomUsed = r.roomUsed.Sub(request.Size)
		return
	}
	r.reserveUsed = r.reserveUsed.Sub(request.Size)
	r.shares[request.User] = r.shares[request.User].Sub(request.Size)
	if r.shares[request.User] == (resource.Room{}) {
		delete(r.shares, request.User)
	}
}
