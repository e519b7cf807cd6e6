package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cmd/rungd/agentfile"
	"github.com/rung/rung/internal/credential"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/internal/userlist"
)

// groupsWithin outlasts the RM's own deadline for its name service.
const groupsWithin = 5 * time.Second

// checkGroups refuses a group in an agent's file that the RM's host lacks. An agent must start while no RM answers.
func checkGroups(ctx context.Context, path string, file agentfile.File, joined *credential.Credential) error {
	return agentfile.Locate(path, userlist.Check(userlist.Mentions(file.Config), func(groups []string) ([]string, error) {
		unknown, err := askForGroups(ctx, file.RM, joined, groups)
		if err != nil {
			slog.Warn("the groups in the configuration are not checked, since only the RM knows them", "reason", err)
		}
		return unknown, nil
	}))
}

// checkGroupsOfNode is checkGroups with the certificate that an agent's directory holds.
func checkGroupsOfNode(ctx context.Context, path string, file agentfile.File, dir string) error {
	joined, _ := credential.Load(credential.NodeFile(dir)) // Without one, the RM's socket may serve.
	file.Config = asJoined(file.Config, joined)
	return checkGroups(ctx, path, file, joined)
}

func askForGroups(ctx context.Context, addresses string, joined *credential.Credential, groups []string) ([]string, error) {
	conn, err := rmconn.Dial(addresses, joined.TLS())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, groupsWithin)
	defer cancel()
	unknown, err := api.NewTrustClient(conn).UnknownGroups(ctx, &api.GroupNames{Names: groups})
	if err != nil {
		err = fmt.Errorf("%s: %s", addresses, status.Convert(err).Message())
	}
	return unknown.GetNames(), errors.Join(err, conn.Close())
}
