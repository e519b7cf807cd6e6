package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/issuer"
)

// trustService serves one call about tokens and certificates.
type trustService struct {
	api.UnimplementedTrustServer
	issuer *issuer.Issuer
	who    caller
}

var errNoCertificate = errs.Precondition.New("a caller on the RM's socket has no certificate; give the RM's HOST:PORT")

func (s trustService) CreateToken(ctx context.Context, request *api.CreateTokenRequest) (*api.CreateTokenReply, error) {
	return s.issuer.CreateToken(ctx, s.who.Caller, request)
}

func (s trustService) CreateOwnToken(ctx context.Context, request *api.CreateTokenRequest) (*api.CreateTokenReply, error) {
	if s.who.remote != nil || s.who.IsTask() {
		return nil, errs.Denied.Errorf("only %s's own account on the RM's host may make their token, on the RM's socket; run `rung token --me` there", s.who.Name)
	}
	return s.issuer.CreateOwnToken(ctx, s.who.Name, request)
}

func (s trustService) Block(_ context.Context, request *api.BlockRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.issuer.Block(s.who.Caller, request)
}

// maxGroups bounds what one call can ask of the name service.
const maxGroups = 10_000

func (s trustService) UnknownGroups(ctx context.Context, request *api.GroupNames) (*api.GroupNames, error) {
	if len(request.Names) > maxGroups {
		return nil, errs.Invalid.Errorf("ask about at most %d groups", maxGroups)
	}
	unknown, err := s.issuer.People.UnknownGroups(ctx, request.Names)
	return &api.GroupNames{Names: unknown}, err
}

func (s trustService) ListCredentials(_ context.Context, request *api.ListCredentialsRequest) (*api.CredentialList, error) {
	return s.issuer.List(request), nil
}

func (s trustService) Revoke(_ context.Context, request *api.RevokeRequest) (*api.CredentialList, error) {
	return s.issuer.Revoke(s.who.Caller, request)
}

func (s trustService) Join(ctx context.Context, request *api.JoinRequest) (*api.Issued, error) {
	return s.issuer.Join(request, origin(ctx))
}

func (s trustService) Renew(ctx context.Context, _ *emptypb.Empty) (*api.Issued, error) {
	if s.who.remote == nil || s.who.IsTask() {
		return nil, errNoCertificate
	}
	return s.issuer.Renew(ctx, s.who.remote.key, s.who.remote.public)
}

func (s trustService) Logout(_ context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	if s.who.remote == nil || s.who.IsTask() {
		return nil, errNoCertificate
	}
	return &emptypb.Empty{}, s.issuer.Logout(s.who.remote.key)
}
