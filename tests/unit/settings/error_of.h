#pragma once

#include <string>

#include "common/settings/parse.h"

namespace stele::settings {

template <typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace stele::settings
