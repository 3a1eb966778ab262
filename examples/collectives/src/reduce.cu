#include "harness.h"

int run_collective(const Rank& self) {
    check(ncclReduce(self.sent, self.received, self.count, ncclInt, ncclMax, 0, self.comm, self.stream));
    auto expected = [=] __device__(size_t index) { return sent_by(self.size - 1, index); };
    return wrong_values(self, self.rank == 0 ? self.count : 0, expected);
}
