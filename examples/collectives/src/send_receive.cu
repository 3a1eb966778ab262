#include "harness.h"

int run_collective(const Rank& self) {
    int next = (self.rank + 1) % self.size, previous = (self.rank + self.size - 1) % self.size;
    check(ncclGroupStart());
    check(ncclSend(self.sent, self.count, ncclInt, next, self.comm, self.stream));
    check(ncclRecv(self.received, self.count, ncclInt, previous, self.comm, self.stream));
    check(ncclGroupEnd());
    return wrong_values(self, self.count, [=] __device__(size_t index) { return sent_by(previous, index); });
}
