package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/credentials"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/hdfs"
	"github.com/rung/rung/yarn/unpack"
)

// Prepare fills the work directory with what the container expects to find there.
func (p *Plan) Prepare(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// Hadoop refuses a token file that is empty, but not one that lists no tokens.
	tokens := p.Tokens
	if len(tokens) == 0 {
		tokens = credentials.File{}.Encode()
	}
	err = errors.Join(
		root.Mkdir(logDir, 0o755), root.Mkdir(localDir, 0o755), root.Mkdir(tempDir, 0o755),
		root.WriteFile(scriptFile, []byte(p.Script), 0o700), root.WriteFile(tokenFile, tokens, 0o600),
	)
	if err != nil {
		return fmt.Errorf("cannot prepare the container's work directory: %w", err)
	}
	for name, path := range p.Links {
		if err := link(root, name, filepath.Join(dir, path)); err != nil {
			return fmt.Errorf("cannot give the container its resource %.200q: %w", name, err)
		}
	}
	for name, encoded := range p.Reads {
		resource := &hadooppb.LocalResource{}
		if err := proto.Unmarshal(encoded, resource); err != nil {
			return err
		}
		if err := p.read(root, name, resource); err != nil {
			return fmt.Errorf("the resource %.300q was not sent with the application, and the container cannot read it on its node: %w; "+
				"name it among the master's resources, or put it where every node's tasks can read it", app.URL(resource.GetResource()), err)
		}
	}
	return p.prepareMapReduce(root)
}

func link(root *os.Root, name, target string) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return root.Symlink(target, name)
}

// read fetches a resource that was not sent with the job. It runs inside the sandbox, so it has only the task's rights.
func (p *Plan) read(root *os.Root, name string, resource *hadooppb.LocalResource) error {
	remote, err := hdfs.NewFetcher(ConfDir(root.Name()), p.User)
	if err != nil {
		return err
	}
	defer remote.Close()
	path := resource.GetResource().GetFile()
	onHDFS, err := remote.Holds(resource.GetResource())
	if onHDFS {
		path, err = remote.Fetch(context.Background(), resource, root.Name(), unpack.JobFile)
	}
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if want := resource.GetTimestamp(); want > 0 && !sameTime(info.ModTime().UnixMilli(), want) {
		return errors.New("it has changed since the master named it")
	}
	if info.IsDir() {
		return link(root, name, path)
	}
	if !info.Mode().IsRegular() {
		return fs.ErrInvalid
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unpack.Resource(root, name, resource, io.NewSectionReader(file, 0, info.Size()), unpack.JobFile)
}

// sameTime allows for Java 8, which reads a file's time in whole seconds.
func sameTime(actual, named int64) bool { return named == actual || named == actual-actual%1000 }

// javaHome is the node's own, or else the submitter's if the node has it too, or else that of the java on the PATH.
func (p *Plan) javaHome() string {
	if home := os.Getenv("JAVA_HOME"); home != "" {
		return home
	}
	if p.JavaHome != "" {
		if _, err := exec.LookPath(filepath.Join(p.JavaHome, "bin", "java")); err == nil {
			return p.JavaHome
		}
	}
	java, err := exec.LookPath("java")
	if err == nil {
		java, err = filepath.EvalSymlinks(java)
	}
	if err != nil {
		return ""
	}
	return filepath.Dir(filepath.Dir(java))
}

// ConfDir is the node's own Hadoop configuration, or else the submitter's, or else "".
func ConfDir(workDir string) string {
	for _, dir := range []string{os.Getenv("HADOOP_CONF_DIR"), filepath.Join(workDir, app.ConfFile)} {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			return dir
		}
	}
	return ""
}
