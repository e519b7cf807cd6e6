package api

// MostJobsMeasured is how many jobs a UseRequest may name.
const MostJobsMeasured = 200

// Add adds another task's use. A figure stays absent only if neither has it.
func (u *Use) Add(other *Use) {
	u.Cpu += other.Cpu
	u.MemoryBytes += other.MemoryBytes
	if other.DiskBytes != nil {
		u.DiskBytes = new(u.GetDiskBytes() + *other.DiskBytes)
	}
	if other.Gpus != nil {
		u.Gpus, u.GpuMemoryBytes = new(u.GetGpus()+*other.Gpus), new(u.GetGpuMemoryBytes()+other.GetGpuMemoryBytes())
	}
}
