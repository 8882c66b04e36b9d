//go:build unix

package dbserver

import (
	"os"
	"os/exec"
	"syscall"
)

// detach gives cmd a process group of its own, out of reach of Ctrl-C.
func detach(cmd *exec.Cmd, asNobody bool) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if asNobody {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
}

func killGroup(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
