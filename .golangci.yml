version: "2"

run:
  build-tags: [yarn, frameworks]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocognit
    - godox
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    misspell:
      ignore-rules: [exportfs]
    errcheck:
      exclude-functions:
        - golang.org/x/sys/unix.Close
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # The defaults, with package comments required and rewrites of taste left out.
      checks: [all, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -QF1001, -QF1008]

    # Applies only to the deciding packages: see the exclusions.
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: deciding code takes the time as an argument

    # Work flows one way: client -> rmlite -> agent -> launcher -> isolation.
    # The parts meet only in api and internal, and are wired together in cmd.
    depguard:
      rules:
        rm:
          files: ["${config-path}/rmlite/**", "!$test"]
          deny:
            - {pkg: github.com/rung/rung/agent, desc: the RM reaches nodes only through api}
            - {pkg: github.com/rung/rung/launcher, desc: the RM reaches nodes only through api}
            - {pkg: github.com/rung/rung/isolation, desc: the RM reaches nodes only through api}
        rm-protocol:
          # The two files left out are clients of etcd, and read its answers.
          files:
            - "${config-path}/rmlite/**"
            - "!${config-path}/rmlite/rpc/**"
            - "!${config-path}/rmlite/store/etcdlink.go"
            - "!${config-path}/rmlite/election/config.go"
            - "!$test"
          deny:
            - {pkg: google.golang.org/grpc, desc: only rpc knows gRPC; give an error a class from errs}
        rm-parts:
          files: ["${config-path}/rmlite/*/**", "!$test"]
          deny:
            - {pkg: github.com/rung/rung/rmlite$, desc: a part is handed what it uses}
            - {pkg: github.com/rung/rung/rmlite/rpc, desc: rpc calls the parts and not the reverse}
        rm-blobs:
          files: ["${config-path}/rmlite/*/**", "!${config-path}/rmlite/{blob,files}/**", "!${config-path}/rmlite/rpc/errors.go", "!$test"]
          deny:
            - {pkg: github.com/rung/rung/rmlite/blob, desc: files is the only owner of blobs}
        node:
          files: ["${config-path}/{agent,launcher,isolation,health}/**", "!$test"]
          deny:
            - {pkg: github.com/rung/rung/rmlite, desc: a node reaches the RM only through api}
            - {pkg: github.com/rung/rung/client, desc: a node reaches the RM only through api}
        beneath-the-agent:
          files: ["${config-path}/{launcher,isolation,health}/**", "!$test"]
          deny:
            - {pkg: github.com/rung/rung/agent, desc: the agent calls its parts and not the reverse}
        isolation:
          files: ["${config-path}/isolation/**", "!$test"]
          deny:
            - {pkg: github.com/rung/rung/launcher, desc: isolation runs what it is given}
            - {pkg: github.com/rung/rung/health, desc: isolation runs what it is given}
        cli-and-shared:
          files: ["${config-path}/{api,client,cli,dashboard,yarn,cmd/rung,internal}/**", "!$test"]
          deny:
            - {pkg: github.com/rung/rung/rmlite$, desc: &daemon the CLI and shared code do not import the daemons}
            - {pkg: github.com/rung/rung/rmlite/cluster, desc: *daemon}
            - {pkg: github.com/rung/rung/rmlite/store, desc: *daemon}
            - {pkg: github.com/rung/rung/rmlite/election, desc: *daemon}
            - {pkg: github.com/rung/rung/rmlite/blob, desc: *daemon}
            - {pkg: github.com/rung/rung/agent, desc: *daemon}
            - {pkg: github.com/rung/rung/launcher, desc: *daemon}
            - {pkg: github.com/rung/rung/isolation, desc: *daemon}
            - {pkg: github.com/rung/rung/health$, desc: *daemon}
        shared:
          files: ["${config-path}/internal/**", "!$test"]
          deny:
            - {pkg: github.com/rung/rung/client, desc: &shared internal holds only what the other folders stand on}
            - {pkg: github.com/rung/rung/rmlite, desc: *shared}
            - {pkg: github.com/rung/rung/health, desc: *shared}
            - {pkg: github.com/rung/rung/integrations, desc: *shared}
        yarn:
          files: ["${config-path}/yarn/**", "!$test", "!**/*test/*.go"]
          deny:
            - {pkg: github.com/rung/rung/rmlite, desc: &translates "yarn stands only on client, api and internal"}
            - {pkg: github.com/rung/rung/integrations, desc: *translates}
        beneath-yarn:
          files: ["!$test", "!${config-path}/{yarn,cli,cmd/rung,cmd/rungd,e2e,bench}/**", "!${config-path}/integrations/streaming/**"]
          deny:
            - {pkg: github.com/rung/rung/yarn, desc: the core knows nothing of Hadoop}
        beneath-the-cli:
          files: ["!$test", "!${config-path}/{cli,cmd}/**"]
          deny:
            - {pkg: github.com/rung/rung/cli$, desc: &top nothing stands on the CLI or the dashboard}
            - {pkg: github.com/rung/rung/cli/, desc: *top}
            - {pkg: github.com/rung/rung/dashboard, desc: *top}
        deciding:
          files: ["${config-path}/{agent/roster,launcher,rmlite/sched,rmlite/blacklist,rmlite/cluster,rmlite/forecast}/**", "!$test"]
          deny:
            - {pkg: os, desc: &pure deciding code does no I/O}
            - {pkg: net$, desc: *pure}
            - {pkg: net/http, desc: *pure}
            - {pkg: syscall, desc: *pure}
            - {pkg: golang.org/x/sys, desc: *pure}
            - {pkg: github.com/rung/rung/isolation, desc: *pure}
        # e2e/imports holds a test of all that rung-init links, however indirectly.
        init:
          files: ["${config-path}/cmd/rung-init/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - golang.org/x/sys/unix
            - github.com/rung/rung/isolation/
            - github.com/rung/rung/internal/
        tests-only:
          files: ["!$test", "!${config-path}/{e2e,bench,internal/testenv}/**", "!**/*test/*.go"]
          deny:
            - {pkg: testing, desc: it would be linked into the product}
            - {pkg: github.com/rung/rung/internal/testenv, desc: it would be linked into the product}
            - {pkg: github.com/rung/rung/rmlite/internal/rmtest, desc: it would be linked into the product}

  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: ^(agent/roster|launcher|rmlite/(sched|blacklist|cluster))/|^rmlite/retention/plan\.go$
      - linters: [forbidigo, gocognit]
        path: _test\.go$
