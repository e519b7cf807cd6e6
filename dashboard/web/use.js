// What running tasks use just now. Nodes measure it only while a page asks.
import { bytes, cores, fraction, number } from "./format.js";
import { every, later, slowCall } from "./later.js";
import { meter } from "./parts.js";

export const cpuMeter = (busy, size) => meter(fraction(busy * 1000, size.millicores), `${cores(busy * 1000)} of ${cores(size.millicores)}`);

// Memory near its limit is a warning.
export function memoryMeter(taken, size) {
  const share = fraction(taken, size.memoryBytes);
  return meter(share, `${bytes(taken)} of ${bytes(size.memoryBytes)}`, share > 0.9 ? "unhealthy" : "running");
}

// loadUse gives the use of those of a request's jobs that run, as far as it has come.
export async function loadUse(memory, request) {
  if (!request.jobs.length) return [];
  return (await later(memory, "use", every(2), () => slowCall(memory, "GetUse", request)))?.jobs ?? [];
}

export const useColumns = ["CPU now", "Memory now", "Disk.right.extra", "GPU now", "GPU memory.right.extra"];

// useCells takes a job's or a task's use, and leaves blank what has not been measured.
export function useCells({ use, size } = {}) {
  if (!use || !size) return [];
  return [
    cpuMeter(use.cpu, size), memoryMeter(use.memoryBytes, size), use.diskBytes && bytes(use.diskBytes),
    use.gpus != null && meter(fraction(use.gpus, size.gpus), `${number(use.gpus)} of ${size.gpus}`), use.gpuMemoryBytes && bytes(use.gpuMemoryBytes),
  ];
}
