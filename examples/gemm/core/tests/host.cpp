#include "gemm.h"

#include <catch2/catch_test_macros.hpp>

#include <stdexcept>

using Values = std::vector<float>;

TEST_CASE("a row times a column is their dot product") {
    CHECK(gemm::multiply_on_host({1, 1, 3}, Values{1, 2, 3}, Values{4, 5, 6}) == Values{32});
}

TEST_CASE("matrices of the wrong size are refused") {
    CHECK_THROWS_AS(gemm::multiply_on_host({2, 2, 2}, Values{1}, Values{1}), std::invalid_argument);
}
