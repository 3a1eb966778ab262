#include "harness.h"

int run_collective(const Rank& self) {
    check(ncclReduceScatter(self.sent, self.received, self.count, ncclInt, ncclSum, self.comm, self.stream));
    auto expected = [=] __device__(size_t index) { return sum_of_ranks(self.size, self.rank * self.count + index); };
    return wrong_values(self, self.count, expected);
}
