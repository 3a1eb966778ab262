#include "harness.h"

int run_collective(const Rank& self) {
    check(ncclAllReduce(self.sent, self.received, self.count, ncclInt, ncclSum, self.comm, self.stream));
    return wrong_values(self, self.count, [=] __device__(size_t index) { return sum_of_ranks(self.size, index); });
}
