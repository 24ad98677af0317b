// Wraps the C function of a kernel for a C++ program.
#include <iostream>
#include <stdexcept>
#include <string>

#include "libkernels.h"

void add_on_gpu(CUstream stream, float *x, float *y, float *sum, int count) {
  constexpr int block = 1024;
  if (int status = tt_add(stream, (count + block - 1) / block, 1, 1, x, y, sum, count))
    throw std::runtime_error("CUDA status " + std::to_string(status));
}

int main() {
  add_on_gpu(nullptr, nullptr, nullptr, nullptr, 0);  // An empty grid needs no GPU.
  try {
    alignas(16) float host[8] = {};
    add_on_gpu(nullptr, host + 1, host, host, 16);
  } catch (const std::runtime_error &error) {
    std::cout << "a misaligned pointer is refused: " << error.what() << "\n";
  }
}
