package dbserver

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// StartCluster starts n nodes on loopback that all take writes: Galera for
// MariaDB, and Group Replication for MySQL. A node that is killed rejoins with Restart.
func StartCluster(ctx context.Context, n int) ([]*Server, error) {
	in, err := findInstall(ctx)
	if err != nil {
		return nil, err
	}
	begin := startGroup
	if in.mariadb {
		begin = startGalera
	}
	nodes, err := begin(ctx, in, n)
	if err != nil {
		for _, node := range nodes {
			err = errors.Join(err, node.Stop())
		}
		return nil, err
	}
	return nodes, nil
}

func startGalera(ctx context.Context, in *install, n int) (nodes []*Server, err error) {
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
			return nodes, err
		}
	}
	return nodes, nil
}

func startGroup(ctx context.Context, _ *install, n int) (nodes []*Server, err error) {
	peers, password := make([]string, n), rand.Text()
	for i := range peers {
		if peers[i], err = FreeAddr(); err != nil {
			return nil, err
		}
	}
	for i, own := range peers {
		s, err := start(ctx, password, []string{
			"--log-bin=binlog", "--server-id=" + strconv.Itoa(i+1), "--gtid-mode=ON", "--enforce-gtid-consistency=ON",
			"--super-read-only=ON", "--report-host=127.0.0.1", "--plugin-load-add=group_replication.so",
			"--group-replication-group-name=aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa", "--group-replication-start-on-boot=OFF",
			"--group-replication-local-address=" + own, "--group-replication-group-seeds=" + strings.Join(peers, ","),
			"--loose-group-replication-communication-stack=XCOM", "--group-replication-ip-allowlist=127.0.0.1",
			"--group-replication-single-primary-mode=OFF", "--group-replication-enforce-update-everywhere-checks=ON",
			"--group-replication-recovery-get-public-key=ON", "--group-replication-member-expel-timeout=0",
		})
		if err != nil {
			return nodes, err
		}
		nodes = append(nodes, s)
		join := func(ctx context.Context, bootstrap string) error {
			err := s.Exec(ctx, "SET GLOBAL group_replication_bootstrap_group = "+bootstrap,
				"START GROUP_REPLICATION USER = 'databucket', PASSWORD = '"+password+"'", "SET GLOBAL group_replication_bootstrap_group = OFF")
			if err != nil {
				return err
			}
			return s.await(ctx, "SELECT member_state = 'ONLINE' AND NOT @@read_only FROM performance_schema.replication_group_members WHERE member_id = @@server_uuid")
		}
		s.rejoin = func(ctx context.Context) error { return join(ctx, "OFF") }
		if i == 0 {
			err = join(ctx, "ON")
		} else {
			err = s.rejoin(ctx)
		}
		if err != nil {
			return nodes, err
		}
	}
	return nodes, nil
}
