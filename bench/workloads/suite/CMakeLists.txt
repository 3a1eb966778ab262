cmake_minimum_required(VERSION 3.24)
project(suite CUDA)

set(CMAKE_CUDA_STANDARD 17)
include_directories(include)
foreach(name gemm sort stencil)
  add_executable(${name} src/${name}.cu src/harness.cu)
endforeach()
