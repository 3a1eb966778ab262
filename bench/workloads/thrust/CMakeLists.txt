cmake_minimum_required(VERSION 3.24)
project(statistics CXX CUDA)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
add_executable(statistics src/histogram.cu src/quantile.cu src/main.cpp)
target_include_directories(statistics PRIVATE include)
