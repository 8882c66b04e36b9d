package dbserver

import (
	"os/exec"
	"strconv"
)

// nobody is the user and group that Galera nodes run as when we are root.
const nobody = 65534

// A process is a program with a janitor: a shell that waits on a pipe from us,
// and cleans up when the pipe closes. So even a test that panics, times out or
// is killed leaves nothing behind.
type process struct {
	cmd, janitor *exec.Cmd
	exited       chan struct{}
}

func startProcess(cmd *exec.Cmd, dir string) (*process, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // callers look at ProcessState
		close(p.exited)
	}()
	janitor := exec.Command("sh", "-c", `read -r _; kill -9 "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }`, //nolint:noctx // it must outlive us
		"janitor", strconv.Itoa(cmd.Process.Pid), dir)
	detach(janitor, false)
	_, err := janitor.StdinPipe()
	if err == nil {
		err = janitor.Start()
	}
	if err != nil {
		p.kill()
		return nil, err
	}
	p.janitor = janitor
	return p, nil
}

// kill ends the process and its children, and waits for it.
func (p *process) kill() {
	select {
	case <-p.exited:
	default:
		killGroup(p.cmd.Process)
		<-p.exited
	}
	if p.janitor != nil {
		_ = p.janitor.Process.Kill()
		_ = p.janitor.Wait() // "killed"
	}
}
