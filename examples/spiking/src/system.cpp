#include <cuda.h>
#include <nvml.h>
#include <spdlog/spdlog.h>

#include <boost/filesystem/operations.hpp>
#include <fstream>
#include <stdexcept>

#include "spiking/gpu.h"

namespace spiking::gpu {

std::string describe_device() {
    CUdevice device = 0;
    char name[256], driver[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE];
    if (cuInit(0) || cuDeviceGet(&device, 0) || cuDeviceGetName(name, sizeof name, device) || nvmlInit()) {
        throw std::runtime_error("there is no GPU");
    }
    nvmlReturn_t status = nvmlSystemGetDriverVersion(driver, sizeof driver);
    nvmlShutdown();
    return std::string(name) + ", driver " + (status == NVML_SUCCESS ? driver : "unknown");
}

void save(const std::vector<int>& counts, const std::string& path) {
    boost::filesystem::create_directories(boost::filesystem::absolute(path).parent_path());
    std::ofstream file(path);
    for (int count : counts) file << count << '\n';
    if (!file.flush()) throw std::runtime_error("cannot write " + path);
    spdlog::info("wrote {} counts to {}", counts.size(), path);
}

}  // namespace spiking::gpu
