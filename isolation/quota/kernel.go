package quota

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
)

// This file has the kernel's interface, which package unix lacks. The commands are those that XFS introduced, and
// which every file system with quotas answers.

// Commands of quotactl.
const (
	getRecord = 'X'<<8 + 3
	setRecord = 'X'<<8 + 4
	getState  = 'X'<<8 + 8
)

// The ioctls FS_IOC_FSGETXATTR and FS_IOC_FSSETXATTR.
const (
	getAttributes = 0x801c581f
	setAttributes = 0x401c5820
)

// ChangingIoctls are those with which the owner of a file can change its project, or stop a directory passing that on.
var ChangingIoctls = []uint32{setAttributes, unix.FS_IOC_SETFLAGS}

const (
	projectType      = 2      // PRJQUOTA
	projectsEnforced = 1 << 5 // FS_QUOTA_PDQ_ENFD
	inheritProject   = 0x200  // FS_XFLAG_PROJINHERIT
	hardBlocksField  = 1 << 3 // FS_DQ_BHARD
	sector           = 512
)

// fileAttributes is struct fsxattr.
type fileAttributes struct {
	flags   uint32
	_       [2]uint32
	project uint32
	_       [3]uint32
}

// quotaState is struct fs_quota_statv.
type quotaState struct {
	version int8
	_       uint8
	flags   uint16
	_       uint32
	_       [19]uint64
}

// quotaRecord is struct fs_disk_quota. It counts in sectors.
type quotaRecord struct {
	version, kind  int8
	fields         uint16
	id             uint32
	hardBlocks     uint64
	_              [3]uint64
	blocks, inodes uint64
	_              [7]uint64
}

func (a *fileAttributes) ioctl(fd int, request uintptr) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(a))); errno != 0 {
		return errno
	}
	return nil
}

func control(fd int, command uintptr, id uint32, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, uintptr(fd), command<<8|projectType, uintptr(id), uintptr(argument), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func readRecord(fd int, id uint32) (record quotaRecord, err error) {
	// XFS has no record of a project that holds nothing and has no limit.
	if err = control(fd, getRecord, id, unsafe.Pointer(&record)); errors.Is(err, unix.ENOENT) {
		return quotaRecord{}, nil
	}
	return record, err
}

func setLimit(fd int, id uint32, limit resource.Bytes) error {
	record := quotaRecord{version: 1, kind: projectType, fields: hardBlocksField, id: id, hardBlocks: uint64((limit + sector - 1) / sector)}
	return control(fd, setRecord, id, unsafe.Pointer(&record))
}
