package rpc

import (
	"context"
	"log/slog"
	"path"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
)

// audit logs that a caller used an admin's rights in the present call, and why the call failed if it did.
func (s *server) audit(ctx context.Context, who caller, failure error, about ...slog.Attr) {
	method, _ := grpc.Method(ctx)
	attrs := append([]slog.Attr{slog.String("action", actionOf(method))}, about...)
	attrs = append(attrs, slog.String("by", who.Name), slog.String("from", origin(ctx)))
	if who.remote != nil {
		attrs = append(attrs, slog.String("credential", who.remote.key[:api.ShortIDLength]))
	}
	if failure != nil {
		attrs = append(attrs, slog.String("failed", clipped(status.Convert(statusOf(failure)).Message())))
	}
	s.Log.LogAttrs(ctx, slog.LevelInfo, "admin action", attrs...)
}

// actionOf turns "/rung.v1.Trust/CreateToken" into "create-token".
func actionOf(method string) string {
	var action strings.Builder
	for i, r := range path.Base(method) {
		if i > 0 && unicode.IsUpper(r) {
			action.WriteByte('-')
		}
		action.WriteRune(unicode.ToLower(r))
	}
	return action.String()
}

// origin is where a call comes from.
func origin(ctx context.Context) string {
	if from, ok := peer.FromContext(ctx); ok && from.Addr.Network() == "tcp" {
		return from.Addr.String()
	}
	return "socket"
}

// describe gives the fields that are set in an admin's request, none of which is a secret. request may be nil.
func describe(request proto.Message) (attrs []slog.Attr) {
	if request == nil {
		return nil
	}
	message := request.ProtoReflect()
	for i := range message.Descriptor().Fields().Len() {
		if field := message.Descriptor().Fields().Get(i); message.Has(field) {
			attrs = append(attrs, slog.String(string(field.Name()), clipped(textOf(field, message.Get(field)))))
		}
	}
	return attrs
}

func textOf(field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch v := value.Interface().(type) {
	case protoreflect.EnumNumber:
		if named := field.Enum().Values().ByNumber(v); named != nil {
			return strings.TrimPrefix(strings.ToLower(string(named.Name())), string(field.Name())+"_")
		}
	case protoreflect.Message:
		if duration, ok := v.Interface().(*durationpb.Duration); ok {
			return duration.AsDuration().String()
		}
		if at, ok := v.Interface().(*timestamppb.Timestamp); ok {
			return at.AsTime().Format(time.RFC3339)
		}
	case protoreflect.List:
		items := make([]string, v.Len())
		for i := range items {
			items[i] = textOf(field, v.Get(i))
		}
		return strings.Join(items, ",")
	}
	return value.String()
}

func clipped(text string) string { return strings.ToValidUTF8(text[:min(len(text), 1000)], "") }
