#pragma once

#include <string>

std::string host_name();
