#include "harness.h"

int run_collective(const Rank& self) {
    check(ncclBroadcast(self.sent, self.received, self.count, ncclInt, 0, self.comm, self.stream));
    return wrong_values(self, self.count, [] __device__(size_t index) { return sent_by(0, index); });
}
