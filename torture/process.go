package main

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"time"
)

// A process is one life of a zone, seen from outside.
type process struct {
	cmd    *exec.Cmd
	client *rpc.Client
}

func startProcess(ctx context.Context, s Settings) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), self) // it outlives its round, and ends with our pipe
	cmd.Env, cmd.Stderr = append(os.Environ(), zoneVariable+"=1", "GORACE=halt_on_error=1"), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	p := &process{cmd, rpc.NewClient(pipes{out, in})}
	if err := eventually(ctx, func() error { return p.client.Call("Zone.Open", s, new(Reply)) }); err != nil {
		return nil, errors.Join(err, p.kill())
	}
	return p, nil
}

func (p *process) do(q Request) (reply Reply) {
	if err := p.client.Call("Zone.Do", q, &reply); err != nil {
		return Reply{Err: "the zone died: " + err.Error(), Unknown: true}
	}
	return reply
}

// kill is kill -9. It fails if the process had ended by itself.
func (p *process) kill() error {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	_ = p.client.Close()
	if p.cmd.ProcessState.Exited() {
		return fmt.Errorf("a zone crashed: %s", p.cmd.ProcessState)
	}
	return nil
}

// eventually repeats f until it succeeds, for at most a minute.
func eventually(ctx context.Context, f func() error) error {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if err := f(); err == nil || ctx.Err() != nil || time.Since(start) > time.Minute {
			return err
		}
	}
}
