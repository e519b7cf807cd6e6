package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rung/rung/internal/hostlist"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
)

// The options that sbatch and srun share. A hint changes where or how fast a job runs, or who hears of it,
// but not what it computes.
const (
	jobOptions = ` help/h usage version/V account/A= begin/b= chdir/D= comment= constraint/C= cpus-per-gpu= cpus-per-task/c=
		dependency/d= error/e= exclude/x= exclusive? export= gpus/G= gpus-per-node= gpus-per-task= gres= hold/H input/i=
		job-name/J= licenses/L= mem= mem-per-cpu= mem-per-gpu= mincpus= nice? nodelist/w= nodes/N= ntasks/n= ntasks-per-gpu=
		ntasks-per-node= tasks-per-node= open-mode= workdir= output/o= overcommit/O partition/p= quiet/Q signal= time/t= tmp=`
	jobHints = `acctg-freq= cluster= cluster-constraint= clusters/M= consolidate-segments contiguous core-spec/S= cores-per-socket=
		cpu-freq= delay-boot= distribution/m= extra= extra-node-info/B= gpu-bind= gpu-freq= gres-flags= hint= mail-type= mail-user=
		mcs-label= mem-bind= network= no-kill/k? ntasks-per-core= ntasks-per-socket= oom-kill-step? oversubscribe/s prefer= priority=
		profile= propagate? qos/q= segment= share sockets-per-node= spread-job spread-segments switches= thread-spec= threads-per-core=
		time-min= tres-bind= use-min-nodes verbose/v wckey=`
	jobNotServed = `bb= bbf= container= container-id= deadline= gid= gpus-per-socket= nodefile/F= reboot reservation=
		resv-ports? tres-per-task= uid= x11?`
)

func sbatchOptions() options {
	return newOptions(jobOptions+" array/a= ignore-pbs no-requeue parsable requeue? test-only wait/W wrap=",
		jobHints+" get-user-env? kill-on-invalid-dep= stepmgr wait-all-nodes=", jobNotServed+" batch= export-file=")
}

func srunOptions() options {
	return newOptions(jobOptions+" exact jobid= kill-on-bad-exit/K? label/l mpi= overlap pty? relative/r= unbuffered/u",
		jobHints+" cpu-bind= disable-status/X external-launcher msg-timeout= preserve-env/E quit-on-interrupt slurmd-debug= threads/T= wait/W=",
		jobNotServed+" bcast? epilog= het-group= immediate/I? multi-prog no-allocate/Z prolog= task-epilog= task-prolog= test-only")
}

// sbatchVariables are the variables that stand for options, without their SBATCH_.
const sbatchVariables = `ACCOUNT=account ARRAY_INX=array CONSTRAINT=constraint CPUS_PER_GPU=cpus-per-gpu ERROR=error
	EXCLUSIVE=exclusive EXPORT=export GPUS=gpus GPUS_PER_NODE=gpus-per-node GPUS_PER_TASK=gpus-per-task GRES=gres INPUT=input
	JOB_NAME=job-name MEM_PER_CPU=mem-per-cpu MEM_PER_GPU=mem-per-gpu MEM_PER_NODE=mem NO_REQUEUE=no-requeue OPEN_MODE=open-mode
	OUTPUT=output PARTITION=partition REQUEUE=requeue RESERVATION=reservation SIGNAL=signal TIMELIMIT=time WAIT=wait`

// A request is what the options of sbatch or srun ask for.
type request struct {
	demand
	streams
	name, account, comment, partition string
	dir, export, wrap                 string
	constraint, dependency            string
	only, exclude                     []string
	array                             array
	throttle                          uint32
	limit                             time.Duration
	warning                           warning
	disk                              resource.Bytes
	nice                              int
	// flags has each option that was given, with its value.
	flags map[string]string
	// hints are the options that have no effect, and notes what else the user should know.
	hints, notes []string
}

// streams say where a script's or a step's standard streams go.
type streams struct {
	Input, Output, Error string `json:",omitempty"`
	Append               bool   `json:",omitempty"`
}

func newRequest() *request { return &request{flags: map[string]string{}} }

func (r *request) has(flag string) bool {
	_, given := r.flags[flag]
	return given
}

func (r *request) hint(name string) {
	if !slices.Contains(r.hints, name) {
		r.hints = append(r.hints, name)
	}
}

// remarks is all that the user should know, each thing once.
func (r *request) remarks() []string {
	if len(r.hints) == 0 {
		return r.notes
	}
	return append(r.notes, "ignored as only a hint: "+strings.Join(r.hints, ", "))
}

// apply takes settings in order, so that the last counts.
func (r *request) apply(settings []setting, all options) error {
	for _, s := range settings {
		if err := s.check(all); err != nil {
			return err
		}
		if !utf8.ValidString(s.value) {
			return fmt.Errorf("the value of --%s is not UTF-8 text", s.name)
		}
		r.flags[s.name] = s.value
		if s.hint {
			r.hint("--" + s.name)
		} else if err := cmp.Or(r.set(s.name, s.value), r.demand.set(s.name, s.value)); err != nil {
			return fmt.Errorf("invalid --%s %+.60q: %w", s.name, s.value, err)
		}
	}
	return nil
}

func (r *request) applyVariables(all options) error {
	for pair := range strings.FieldsSeq(sbatchVariables) {
		variable, name, _ := strings.Cut(pair, "=")
		if value := os.Getenv("SBATCH_" + variable); value != "" {
			o, err := all.long(name)
			if err = cmp.Or(err, r.apply([]setting{{o, value}}, all)); err != nil {
				return fmt.Errorf("SBATCH_%s: %w", variable, err)
			}
		}
	}
	return nil
}

func (r *request) set(name, value string) (err error) {
	texts := map[string]*string{
		"job-name": &r.name, "account": &r.account, "comment": &r.comment, "chdir": &r.dir, "workdir": &r.dir, "export": &r.export, "wrap": &r.wrap,
		"constraint": &r.constraint, "dependency": &r.dependency, "input": &r.Input, "output": &r.Output, "error": &r.Error,
	}
	if text := texts[name]; text != nil {
		*text = value
	}
	switch name {
	case "partition":
		var several bool
		r.partition, _, several = strings.Cut(value, ",")
		if several {
			r.hint("each --partition but the first")
		}
	case "array":
		r.array, r.throttle, err = parseArray(value)
	case "time":
		r.limit, err = parseLimit(value)
	case "signal":
		r.warning, err = parseWarning(value)
	case "tmp":
		r.disk, err = parseSize(value)
	case "nodelist":
		r.only, err = expandHosts(value)
	case "exclude":
		r.exclude, err = expandHosts(value)
	case "requeue":
		delete(r.flags, "no-requeue")
	case "nice":
		if r.nice, err = strconv.Atoi(cmp.Or(value, "100")); err != nil {
			return errors.New("write a whole number")
		}
		r.nice = min(max(r.nice, -jobspec.MaxPriority), jobspec.MaxPriority)
	case "open-mode":
		r.Append = strings.HasPrefix(strings.ToLower(value), "a")
		if !r.Append && !strings.HasPrefix(strings.ToLower(value), "t") {
			return errors.New("write append or truncate")
		}
	case "begin":
		if !strings.EqualFold(value, "now") {
			return errors.New("a later start is not served; submit with --hold, and run `scontrol release` from at(1) or a timer")
		}
	case "mpi":
		if value != "none" {
			return errors.New("PMI and PMIx are not served; start the program with mpirun inside the job")
		}
	}
	return err
}

// expandHosts takes an empty list too, which a template leaves when it has no node to name.
func expandHosts(text string) ([]string, error) {
	text = strings.Trim(text, ", ")
	if text == "" {
		return nil, nil
	}
	if strings.Contains(text, "/") {
		return nil, errors.New("a file of nodes is not served; give their names")
	}
	return hostlist.Expand(text)
}
