// Package temporal starts one Temporal workflow for each event.
package temporal

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

const startTimeout = 10 * time.Second

var reconnect = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 5 * time.Second,
}

// Starter starts workflows of one type. It connects on first use.
type Starter struct {
	Address, Namespace, TaskQueue, Workflow string
	// Retry is the workflow's own policy. With nil, a failed workflow stays failed.
	Retry *common.RetryPolicy
	// TLS is nil for plain text, unless there is an APIKey.
	TLS    *tls.Config
	APIKey string
	Log    *slog.Logger

	mu       sync.Mutex
	client   client.Client
	inFlight int
	retired  bool
}

// Run is the workflow execution that an event has.
type Run struct {
	WorkflowID     string `json:"workflow_id"`
	RunID          string `json:"run_id"`
	AlreadyStarted bool   `json:"already_started"`
}

// Start starts the event's workflow, unless Temporal knows it, running or closed.
func (s *Starter) Start(ctx context.Context, in Input) (Run, error) {
	argument, err := converter.GetDefaultDataConverter().ToPayloads(in)
	if err != nil {
		return Run{}, err
	}
	c, err := s.acquire()
	if err != nil {
		return Run{}, err
	}
	defer s.release()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	// Not ExecuteWorkflow, whose own retries would hide an outage or a rate limit inside one attempt.
	started, err := c.WorkflowService().StartWorkflowExecution(ctx, &workflowservice.StartWorkflowExecutionRequest{
		Namespace:             s.Namespace,
		WorkflowId:            in.EventID,
		WorkflowType:          &common.WorkflowType{Name: s.Workflow},
		TaskQueue:             &taskqueue.TaskQueue{Name: s.TaskQueue, Kind: enums.TASK_QUEUE_KIND_NORMAL},
		Input:                 argument,
		Identity:              "hookguard",
		RequestId:             uuid.NewString(),
		WorkflowIdReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		RetryPolicy:           s.Retry,
	})
	if earlier, ok := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); ok {
		return Run{WorkflowID: in.EventID, RunID: earlier.RunId, AlreadyStarted: true}, nil
	}
	return Run{WorkflowID: in.EventID, RunID: started.GetRunId()}, err
}

// Retire closes the connection once no start needs it. Start still works
// afterwards, because a replaced configuration finishes its attempts.
func (s *Starter) Retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
	s.closeIfDone()
}

func (s *Starter) acquire() (client.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil {
		options := client.Options{
			// Looks the name up at each connection. gRPC's resolver would keep a stale answer for 30 s or more.
			HostPort:          "passthrough:///" + s.Address,
			Namespace:         s.Namespace,
			Logger:            log.NewStructuredLogger(s.Log),
			ConnectionOptions: client.ConnectionOptions{TLS: s.TLS, DialOptions: []grpc.DialOption{grpc.WithConnectParams(reconnect)}},
		}
		if s.APIKey != "" {
			options.Credentials = client.NewAPIKeyStaticCredentials(s.APIKey)
		}
		c, err := client.NewLazyClient(options)
		if err != nil {
			return nil, err
		}
		s.client = c
	}
	s.inFlight++
	return s.client, nil
}

func (s *Starter) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight--
	s.closeIfDone()
}

func (s *Starter) closeIfDone() {
	if s.retired && s.inFlight == 0 && s.client != nil {
		s.client.Close()
		s.client = nil
	}
}
