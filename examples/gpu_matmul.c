/* Multiplies two f16 matrices on a GPU, and checks the product. It needs no CUDA toolkit, only the driver. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "libmatmul.h"

enum { M = 1000, N = 1008, K = 528, BLOCK = 128 };

static void check(int status, const char *doing) {
  if (status) exit(fprintf(stderr, "%s: CUDA error %d\n", doing, status) > 0);
}

/* A program that uses CUDA anyway calls these functions directly. */
static void *driver;
#define DRIVER(name, ...) check(((int (*)())dlsym(driver, #name))(__VA_ARGS__), #name)

static void *to_gpu(const void *data, size_t size) {
  void *copy;
  DRIVER(cuMemAlloc_v2, &copy, size);
  DRIVER(cuMemcpyHtoD_v2, copy, data, size);
  return copy;
}

static _Float16 a[M][K], b[K][N];
static float c[M][N];

int main(void) {
  if (!(driver = dlopen("libcuda.so.1", RTLD_NOW))) return puts("no NVIDIA driver"), 0;
  void *context;
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);

  for (int k = 0; k < K; k++) {
    for (int m = 0; m < M; m++) a[m][k] = rand() % 7 - 3;
    for (int n = 0; n < N; n++) b[k][n] = rand() % 7 - 3;
  }
  void *gpu_a = to_gpu(a, sizeof a), *gpu_b = to_gpu(b, sizeof b), *gpu_c = to_gpu(c, sizeof c);
  int rows = (M + BLOCK - 1) / BLOCK, columns = (N + BLOCK - 1) / BLOCK;
  check(tma_matmul(NULL, rows, columns, 1, gpu_a, gpu_b, gpu_c, M, N, K), "tma_matmul");
  DRIVER(cuMemcpyDtoH_v2, c, gpu_c, sizeof c);

  int wrong = 0;
  for (int m = 0; m < M; m++)
    for (int n = 0; n < N; n += 1 + m % 7) {
      float sum = 0;
      for (int k = 0; k < K; k++) sum += (float)a[m][k] * (float)b[k][n];
      wrong += sum != c[m][n];
    }
  printf("%d wrong\n", wrong);
  return wrong != 0;
}
