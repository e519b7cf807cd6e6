// Package ids has YARN's ids as comparable values, with their strings and their messages.
package ids

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/yarn/hadooppb"
)

// An Application is known by its cluster's timestamp and a number.
type Application struct {
	Cluster int64
	Number  int32
}

// An Attempt is one run of an application's master. The first is number 1.
type Attempt struct {
	Application Application
	Number      int32
}

// A Container is numbered within an attempt. Number 1 is the master's own.
// The bits above the lowest 40 are an epoch, which the string shows apart.
type Container struct {
	Attempt Attempt
	Number  int64
}

const epochShift = 40

func (a Application) String() string { return "application_" + a.digits() }

func (a Application) digits() string { return fmt.Sprintf("%d_%04d", a.Cluster, a.Number) }

func (a Attempt) String() string {
	return fmt.Sprintf("appattempt_%s_%06d", a.Application.digits(), a.Number)
}

func (c Container) String() string {
	epoch := ""
	if c.Number>>epochShift > 0 {
		epoch = fmt.Sprintf("e%02d_", c.Number>>epochShift)
	}
	return fmt.Sprintf("container_%s%s_%02d_%06d", epoch, c.Attempt.Application.digits(), c.Attempt.Number, c.Number&(1<<epochShift-1))
}

// Proto returns the id's message.
func (a Application) Proto() *hadooppb.ApplicationId {
	return &hadooppb.ApplicationId{ClusterTimestamp: &a.Cluster, Id: &a.Number}
}

// Proto returns the id's message.
func (a Attempt) Proto() *hadooppb.ApplicationAttemptId {
	return &hadooppb.ApplicationAttemptId{ApplicationId: a.Application.Proto(), AttemptId: &a.Number}
}

// Proto returns the id's message.
func (c Container) Proto() *hadooppb.ContainerId {
	return &hadooppb.ContainerId{AppAttemptId: c.Attempt.Proto(), Id: &c.Number}
}

// ApplicationOf reads a message, in which any missing part is zero.
func ApplicationOf(m *hadooppb.ApplicationId) Application {
	return Application{Cluster: m.GetClusterTimestamp(), Number: m.GetId()}
}

// AttemptOf reads a message, in which any missing part is zero.
func AttemptOf(m *hadooppb.ApplicationAttemptId) Attempt {
	return Attempt{Application: ApplicationOf(m.GetApplicationId()), Number: m.GetAttemptId()}
}

// ContainerOf reads a message, in which any missing part is zero.
func ContainerOf(m *hadooppb.ContainerId) Container {
	return Container{Attempt: AttemptOf(m.GetAppAttemptId()), Number: m.GetId()}
}

var (
	applicationForm = lazy.Regexp(`^application_(\d+)_(\d+)$`)
	attemptForm     = lazy.Regexp(`^appattempt_(\d+)_(\d+)_(\d+)$`)
	containerForm   = lazy.Regexp(`^container_(?:e(\d+)_)?(\d+)_(\d+)_(\d+)_(\d+)$`)
)

// ParseApplication is the reverse of Application.String.
func ParseApplication(s string) (Application, error) {
	n, ok := numbers(applicationForm(), s, 63, 31)
	if !ok {
		return Application{}, fmt.Errorf("%.100q is not an application's id, such as application_1700000000000_0001", s)
	}
	return Application{n[0], int32(n[1])}, nil
}

// ParseAttempt is the reverse of Attempt.String.
func ParseAttempt(s string) (Attempt, error) {
	n, ok := numbers(attemptForm(), s, 63, 31, 31)
	if !ok {
		return Attempt{}, fmt.Errorf("%.100q is not an attempt's id, such as appattempt_1700000000000_0001_000001", s)
	}
	return Attempt{Application{n[0], int32(n[1])}, int32(n[2])}, nil
}

// ParseContainer is the reverse of Container.String.
func ParseContainer(s string) (Container, error) {
	n, ok := numbers(containerForm(), s, 63-epochShift, 63, 31, 31, epochShift)
	if !ok {
		return Container{}, fmt.Errorf("%.100q is not a container's id, such as container_1700000000000_0001_01_000001", s)
	}
	return Container{Attempt{Application{n[1], int32(n[2])}, int32(n[3])}, n[0]<<epochShift | n[4]}, nil
}

// numbers returns the form's groups, if each fits in its count of bits. A group that is left out is zero.
func numbers(form *regexp.Regexp, s string, bits ...int) (values []int64, ok bool) {
	groups := form.FindStringSubmatch(s)
	if groups == nil {
		return nil, false
	}
	for i, group := range groups[1:] {
		value, err := strconv.ParseUint("0"+group, 10, bits[i])
		if err != nil {
			return nil, false
		}
		values = append(values, int64(value))
	}
	return values, true
}
