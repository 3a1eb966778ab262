#include "harness.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>

#ifdef WITH_MPI
#include <mpi.h>
#endif

#include "collectives_version.h"
#include "platform.h"

static void stop(const char* what, const char* why) {
    std::fprintf(stderr, "%s: %s\n", what, why);
    std::exit(1);
}

void check(cudaError_t status) {
    if (status != cudaSuccess) stop("CUDA", cudaGetErrorString(status));
}

void check(ncclResult_t status) {
    if (status != ncclSuccess) stop("NCCL", ncclGetErrorString(status));
}

__global__ void fill(int* values, int rank) {
    size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    values[index] = sent_by(rank, index);
}

int main(int argc, char** argv) {
    int linked = 0;
    check(ncclGetVersion(&linked));
    std::printf("collectives %s (%s), NCCL header %d, library %d\n", COLLECTIVES_VERSION, COLLECTIVES_GIT_VERSION,
                NCCL_VERSION_CODE, linked);
    if (argc > 1 && std::strcmp(argv[1], "--version") == 0) return 0;

    Rank self{0, 1, 1 << 18};
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.size);
#endif
    int gpus = 0;
    check(cudaGetDeviceCount(&gpus));
    check(cudaSetDevice(self.rank % gpus));
    ncclUniqueId id;
    if (self.rank == 0) check(ncclGetUniqueId(&id));
#ifdef WITH_MPI
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
#endif
    check(ncclCommInitRank(&self.comm, self.size, id, self.rank));
    check(cudaStreamCreate(&self.stream));
    size_t total = self.count * self.size;
    check(cudaMalloc(&self.sent, total * sizeof(int)));
    check(cudaMalloc(&self.received, total * sizeof(int)));
    check(cudaMemsetAsync(self.received, 0xff, total * sizeof(int), self.stream));
    fill<<<total / 256, 256, 0, self.stream>>>(self.sent, self.rank);

    int wrong = run_collective(self);
    std::printf("rank %d of %d on %s: %d wrong\n", self.rank, self.size, host_name().c_str(), wrong);
    check(ncclCommDestroy(self.comm));
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return wrong != 0;
}
