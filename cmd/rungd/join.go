package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/rung/rung/agent"
	"github.com/rung/rung/cmd/rungd/agentfile"
	"github.com/rung/rung/internal/credential"
	"github.com/rung/rung/internal/daemon"
	"github.com/rung/rung/internal/rmconn"
)

// How long a join waits for an RM. An agent that starts with its RM waits longer than a person would.
const (
	joinPatience      = 10 * time.Second
	agentJoinPatience = time.Minute
)

func joinCommand() *cobra.Command {
	var dir, file string
	var flagged agent.Config
	cmd := &cobra.Command{
		Use: "join --dir DIR [TOKEN]", Short: "Join this host to a cluster, and exit", Args: cobra.MaximumNArgs(1),
		Long: "Get this host's certificate with a token from `rung token`, and save it in DIR with the node's name and the RMs'\n" +
			"addresses. The agent then needs only --dir. It is safe to repeat.\n\n" +
			"TOKEN may be a file, or - for standard input. Without it, $" + credential.TokenVariable + " serves.",
		Example: "  rungd join --dir /var/lib/rung/agent - < token.txt\n  systemctl restart rung-agent",
	}
	flags := cmd.Flags()
	flags.StringVar(&dir, "dir", "", "the agent's directory")
	flags.StringVar(&file, "config", "", "the agent's configuration file, for its name and rm")
	flags.StringVar(&flagged.RM, "rm", "", "the RM's HOST:PORT, or several with commas between (default: the token's)")
	flags.StringVar(&flagged.Name, "name", "", "the node's name (default: the host's)")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		config := agentfile.Default()
		if file != "" {
			if config, err = agentfile.Load(file); err != nil {
				return err
			}
		}
		override(flags, "rm", &config.RM, flagged.RM)
		override(flags, "name", &config.Name, flagged.Name)
		request, _, err := joinRequest(cmd, dir, config.Config, strings.Join(args, ""))
		if err != nil {
			return err
		}
		request.Patience = joinPatience
		joined, err := credential.Join(cmd.Context(), credential.NodeFile(dir), request)
		if err == nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "This host is node %s of the cluster at %s. Start or restart its agent.\n", joined.Name(), joined.Addresses)
		}
		return err
	}
	return cmd
}

// joinRequest also returns the credential that the directory holds already, or nil.
func joinRequest(cmd *cobra.Command, dir string, config agent.Config, token string) (request credential.Request, held *credential.Credential, err error) {
	if err := config.Validate(); err != nil {
		return request, nil, err
	}
	if request.Token, err = credential.FindToken(token); err != nil {
		return request, nil, err
	}
	if held, err = credential.Load(credential.NodeFile(dir)); err != nil {
		return request, nil, err
	}
	request.Node = config.Name
	if !cmd.Flags().Changed("name") {
		request.Node = asJoined(config, held).Name
	}
	if rmconn.AnyTCP(config.RM) {
		request.Addresses = config.RM
	}
	return request, held, nil
}

// findCredential gives an agent's credential, or nil if it has none. It joins first if there is a token.
func findCredential(cmd *cobra.Command, dir string, config agent.Config, token string) (*credential.Credential, error) {
	if !cmd.Flags().Changed("join") && os.Getenv(credential.TokenVariable) == "" {
		return credential.Load(credential.NodeFile(dir))
	}
	request, held, err := joinRequest(cmd, dir, config, token)
	if err != nil {
		return nil, err
	}
	// A node that has joined must look after its tasks, whatever has become of the RM or of the token.
	serves := held.Serves(request.Token, request.Node)
	if serves && held.CameBy(request.Token) {
		return held, nil
	} else if !serves {
		request.Patience = agentJoinPatience
	}
	joined, err := credential.Join(cmd.Context(), credential.NodeFile(dir), request)
	if err != nil && serves {
		slog.Warn("cannot join again, so the agent keeps the certificate that it has", "reason", err)
		return held, nil
	}
	return joined, err
}

// asJoined puts the name and the addresses with which a node joined in place of the defaults.
func asJoined(config agent.Config, joined *credential.Credential) agent.Config {
	defaults := agent.DefaultConfig()
	if joined != nil && config.Name == defaults.Name {
		config.Name = joined.Name()
	}
	if joined != nil && config.RM == defaults.RM {
		config.RM = joined.Addresses
	}
	return config
}

// joinedAgent is an agent that keeps its certificate renewed.
type joinedAgent struct {
	*agent.Agent
	credential *credential.Credential
	addresses  string
}

func openAgent(ctx context.Context, dir string, config agent.Config, joined *credential.Credential) (*agent.Agent, error) {
	a, err := agent.Open(agent.Options{Dir: dir, Config: config, TLS: joined.TLS(), LearnedRMs: func(addresses []string) {
		// Only a node with a credential reaches an RM by TCP, and so learns any.
		if err := joined.Learn(ctx, addresses); err != nil {
			slog.Warn("cannot save the RMs' addresses, so a restart will forget the new ones", "reason", err)
		}
	}})
	if err == nil {
		go announce(ctx, a.Welcomed(), "the node is in the cluster", "node", config.Name)
	}
	return a, err
}

func keepingRenewed(a *agent.Agent, joined *credential.Credential, addresses string) daemon.Daemon[agent.Config] {
	if joined == nil || !rmconn.AnyTCP(addresses) {
		return a
	}
	return joinedAgent{a, joined, addresses}
}

func (a joinedAgent) Run(ctx context.Context) error {
	var renewing sync.WaitGroup
	defer renewing.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	renewing.Go(func() {
		a.credential.KeepRenewed(ctx, a.addresses, func(err error) {
			slog.Warn("cannot renew the node's certificate; the agent keeps trying", "expires", a.credential.Expires(), "reason", err)
		})
	})
	return a.Agent.Run(ctx)
}
