package resources

import (
	"errors"
	"io/fs"
	"path"

	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
)

const sparkConfLink = "__spark_conf__"

var (
	confArchive = lazy.Regexp(`(?m)^(spark\.yarn\.cache\.confArchive=).*$`)
	rmSetting   = lazy.Regexp(`(?m)^spark\.hadoop\.yarn\.resourcemanager\.(address|scheduler\.address|ha\.enabled)=.*\n`)
	clusterMode = lazy.Regexp(`(?m)^spark\.submit\.deployMode=cluster$`)
	authSetting = lazy.Regexp(`(?m)^spark\.authenticate=`)
	// The sidecar makes these final, and Hadoop warns of another value whenever it reads its configuration.
	overruled = lazy.Regexp(`(?s)<property>\s*<name>(yarn\.resourcemanager\.(address|scheduler\.address|ha\.enabled)|` +
		`net\.topology\.node\.switch\.mapping\.impl)</name>.*?</property>`)
)

func (s source) isSparkConf() bool { return s.link == sparkConfLink && s.isZip() && !s.folder }

// adaptSparkConf changes the settings of Spark's master that hold only on the submitter's host.
//
// The master looks up the time of this very archive, to name it to its executors, and would not find the submitter's
// file. It is sent to its own copy instead. It also loses the gateway's address, so that it uses its sidecar's.
func (s *Sender) adaptSparkConf(from source, at string, table map[string]string) error {
	ownCopy := &hadooppb.LocalResource{
		Resource: &hadooppb.URL{Scheme: new("file"), File: new("/proc/self/cwd/" + from.link)},
		Type:     hadooppb.LocalResourceType_ARCHIVE.Enum(), Timestamp: new(modified.UnixMilli()),
	}
	table[app.ResourceKey(ownCopy)] = at
	relocate := func(text []byte) []byte {
		return confArchive().ReplaceAll(rmSetting().ReplaceAll(text, nil), []byte("${1}file:"+ownCopy.Resource.GetFile()))
	}
	return errors.Join(
		s.edit(path.Join(at, "__spark_conf__.properties"), func(text []byte) []byte { return authenticate(relocate(text)) }),
		s.edit(path.Join(at, "__spark_dist_cache__.properties"), relocate), // Spark 2 has none.
		s.edit(path.Join(at, "__spark_hadoop_conf__.xml"), func(text []byte) []byte { return overruled().ReplaceAll(text, nil) }),
	)
}

// authenticate turns spark.authenticate on unless the user has set it, for a client whose defaults Rung did not write.
// In client mode the driver is already running, so it is too late.
func authenticate(properties []byte) []byte {
	if !clusterMode().Match(properties) || authSetting().Match(properties) {
		return properties
	}
	return append(properties, "\nspark.authenticate=true\n"...)
}

// edit changes an unpacked file, if it is there.
func (s *Sender) edit(name string, change func([]byte) []byte) error {
	text, err := s.scratch.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return s.scratch.WriteFile(name, change(text), 0o600)
}
