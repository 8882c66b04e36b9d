//go:build !unix

package dbserver

import (
	"os"
	"os/exec"
)

func detach(*exec.Cmd, bool) {}

func killGroup(p *os.Process) { _ = p.Kill() }
