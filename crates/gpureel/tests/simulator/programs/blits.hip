// Has HIP and ROCr each run their own copy and fill kernels, at every alignment that they tell apart.
#include <hip/hip_runtime.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cstdio>
#include <cstring>
#include <vector>

#define CHECK(call) \
  if ((call) != 0) fprintf(stderr, "line %d failed\n", __LINE__), exit(1)

int main() {
  const size_t size = 1 << 18, pitch = 1000;
  std::vector<char> source(size), expected(size), actual(size);
  for (size_t i = 0; i < size; i++) source[i] = i * 7 + i / 251;
  char *from, *to;
  CHECK(hipMalloc(&from, size));
  CHECK(hipMalloc(&to, size));
  CHECK(hipMemcpy(from, source.data(), size, hipMemcpyHostToDevice));
  CHECK(hipMemset(to, 0, size));
  auto compare = [&] { return hipMemcpy(actual.data(), to, size, hipMemcpyDeviceToHost) || actual != expected; };

  for (size_t offset : {0, 1, 4, 16, 19}) {
    const size_t bytes = 200000 + offset;
    CHECK(hipMemset(to + offset, offset, bytes));
    memset(&expected[offset], offset, bytes);
    CHECK(compare());

    CHECK(hipMemcpy(to + offset, from + 2 * offset, bytes, hipMemcpyDeviceToDevice));
    memcpy(&expected[offset], &source[2 * offset], bytes);
    CHECK(compare());

    CHECK(hsa_amd_memory_fill(to + 4 * offset, 0x55555555, bytes / 4));
    memset(&expected[4 * offset], 0x55, bytes / 4 * 4);
    CHECK(compare());

    CHECK(hipMemcpy2D(to + offset, pitch, from, pitch, 100 + offset, 50, hipMemcpyDeviceToDevice));
    for (size_t row = 0; row < 50; row++) memcpy(&expected[row * pitch + offset], &source[row * pitch], 100 + offset);
    CHECK(compare());

    CHECK(hsa_memory_copy(to + offset, from + 2 * offset, bytes));
    memcpy(&expected[offset], &source[2 * offset], bytes);
    CHECK(compare());
  }
  puts("ok");
}
