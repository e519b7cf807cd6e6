package rpc

import (
	"fmt"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/errs"
)

const (
	// maxSpecParts is above what the largest valid job has of stages, files, mounts and their like.
	maxSpecParts = 10_000
	// maxPlainRequest bounds the names and filters that reach the store, the loop and error messages.
	maxPlainRequest = 16 * resource.KiB
)

// countingCodec looks a job over before it decodes it, because an empty stage takes 2 bytes to send and hundreds to hold.
type countingCodec struct{ api.Codec }

func newCountingCodec() countingCodec { return countingCodec{api.NewCodec()} }

func (c countingCodec) Unmarshal(data mem.BufferSlice, into any) error {
	switch into.(type) {
	case *api.SubmitRequest, *api.AddStageRequest, *api.AllocateRequest:
		request, _ := into.(proto.Message)
		if data.Len() > maxSpecParts && countParts(data.Materialize(), request.ProtoReflect().Descriptor()) > maxSpecParts {
			return fmt.Errorf("the job's stages, files and mounts pass the limit of %d together; `rung validate` names the list that is too long", maxSpecParts)
		}
	}
	return c.Codec.Unmarshal(data, into)
}

// countParts counts the messages within an encoded one, up to any damage.
func countParts(data []byte, of protoreflect.MessageDescriptor) (parts int) {
	for len(data) > 0 {
		number, kind, length := protowire.ConsumeField(data)
		if length < 0 {
			break
		}
		if field := of.Fields().ByNumber(number); field != nil && field.Message() != nil && !field.IsMap() && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(data)
			part, _ := protowire.ConsumeBytes(data[tag:])
			parts += 1 + countParts(part, field.Message())
		}
		data = data[length:]
	}
	return parts
}

// checkSize passes a nil request.
func checkSize(request proto.Message) error {
	switch request := request.(type) {
	case *api.SubmitRequest, *api.AddStageRequest, *api.AllocateRequest, *api.LaunchRequest, *api.Hashes, *api.Hosts:
		// Their handlers hold them to limits of their own.
	case *api.DrainRequest, *api.ResumeRequest:
		// Only admins make them, and they may name every node.
	case proto.Message:
		if size := resource.Bytes(proto.Size(request)); size > maxPlainRequest {
			return errs.Invalid.Errorf("the request takes %s; the limit is %s, so shorten its names and lists", size, maxPlainRequest)
		}
	}
	// A filter is run over every unfinished job in the loop.
	if filter, is := request.(interface{ GetStates() []api.State }); is && len(filter.GetStates()) > len(api.State_name) {
		return errs.Invalid.Errorf("a filter names at most %d states; name each once", len(api.State_name))
	}
	return nil
}
