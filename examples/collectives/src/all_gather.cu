#include "harness.h"

int run_collective(const Rank& self) {
    check(ncclAllGather(self.sent, self.received, self.count, ncclInt, self.comm, self.stream));
    auto expected = [=] __device__(size_t index) { return sent_by(index / self.count, index % self.count); };
    return wrong_values(self, self.count * self.size, expected);
}
