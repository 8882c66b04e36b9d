package dbserver

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// StartCluster starts a MariaDB Galera cluster of n nodes on loopback. A node
// that is killed rejoins with Restart.
func StartCluster(ctx context.Context, n int) (nodes []*Server, err error) {
	in, err := findInstall(ctx)
	if err != nil {
		return nil, err
	}
	provider := filepath.Join(in.base, "lib", "galera", "libgalera_smm.so")
	if _, err := os.Stat(provider); err != nil {
		return nil, errors.Join(errors.New("this server has no Galera: see scripts/get-server"), err)
	}
	const perNode = 4 // clients, the group, incremental and full state transfer
	addrs := make([]string, n*perNode)
	var peers []string
	for i := range addrs {
		if addrs[i], err = FreeAddr(); err != nil {
			return nil, err
		}
		if i%perNode == 1 {
			peers = append(peers, addrs[i])
		}
	}
	password := rand.Text()
	for i := range n {
		own := addrs[i*perNode:]
		// The state transfer's rsync daemon fails as root.
		s := &Server{install: in, password: password, Addr: own[0], asNobody: os.Geteuid() == 0, flags: []string{
			"--wsrep-on=ON", "--wsrep-provider=" + provider, "--wsrep-sst-method=rsync",
			"--binlog-format=ROW", "--innodb-autoinc-lock-mode=2",
			"--wsrep-cluster-address=gcomm://" + strings.Join(peers, ","),
			"--wsrep-node-address=" + own[1], "--wsrep-sst-receive-address=" + own[3],
			"--wsrep-provider-options=gmcast.listen_addr=tcp://" + own[1] + ";ist.recv_addr=" + own[2] +
				";gcache.size=32M;evs.suspect_timeout=PT3S",
		}}
		nodes = append(nodes, s)
		if err = s.initialize(ctx); err == nil && i == 0 {
			err = s.run(ctx, "--wsrep-new-cluster")
		} else if err == nil {
			err = s.run(ctx)
		}
		if err != nil {
			for _, node := range nodes {
				err = errors.Join(err, node.Stop())
			}
			return nil, err
		}
	}
	return nodes, nil
}
