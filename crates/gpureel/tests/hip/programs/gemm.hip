// Matrix products by rocBLAS, in each precision and with each transposition, against the same sums on the host.
// The elements are small integers, so every order of addition gives the same bits. Each argument names a precision.
#include <hip/hip_runtime.h>
#include <rocblas/rocblas.h>

#include <cstdio>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#define CHECK(call) \
  if (int status = (call)) printf("line %d: status %d\n", __LINE__, status), exit(1)

struct Bfloat16 {
  uint16_t bits;
  explicit Bfloat16(float value = 0) { bits = __builtin_bit_cast(uint32_t, value) >> 16; }
};

struct Shape { int rows, columns, depth; };

static std::mt19937 generator;

static std::vector<int> small_integers(int count) {
  std::vector<int> values(count);
  for (int &value : values) value = int(generator() % 7) - 3;
  return values;
}

template <class T> static T *upload(const std::vector<int> &values) {
  std::vector<T> converted;
  for (int value : values) converted.push_back(T(value));
  T *device;
  CHECK(hipMalloc(&device, sizeof(T) * values.size()));
  CHECK(hipMemcpy(device, converted.data(), sizeof(T) * values.size(), hipMemcpyHostToDevice));
  return device;
}

// C = 2 A B - C, with the matrices stored by columns.
template <class In, class Out>
static void multiply(rocblas_handle handle, rocblas_datatype in, rocblas_datatype out, Shape shape, bool transpose_a, bool transpose_b) {
  auto [rows, columns, depth] = shape;
  auto a = small_integers(rows * depth), b = small_integers(depth * columns), c = small_integers(rows * columns);
  In *device_a = upload<In>(a), *device_b = upload<In>(b);
  Out *device_c = upload<Out>(c);
  Out alpha = 2, beta = -1;
  auto operation = [](bool transpose) { return transpose ? rocblas_operation_transpose : rocblas_operation_none; };
  CHECK(rocblas_gemm_ex(handle, operation(transpose_a), operation(transpose_b), rows, columns, depth, &alpha,
                        device_a, in, transpose_a ? depth : rows, device_b, in, transpose_b ? columns : depth, &beta,
                        device_c, out, rows, device_c, out, rows, out, rocblas_gemm_algo_standard, 0, 0));
  std::vector<Out> result(c.size());
  CHECK(hipMemcpy(result.data(), device_c, sizeof(Out) * c.size(), hipMemcpyDeviceToHost));

  for (int column = 0; column < columns; column++)
    for (int row = 0; row < rows; row++) {
      int expected = -c[column * rows + row];
      for (int k = 0; k < depth; k++)
        expected += 2 * a[transpose_a ? row * depth + k : k * rows + row] * b[transpose_b ? k * columns + column : column * depth + k];
      if (result[column * rows + row] == expected) continue;
      printf("type %d, %dx%dx%d, transposed %d %d: element %d, %d is %g, not %d\n", in, rows, columns, depth, transpose_a,
             transpose_b, row, column, double(result[column * rows + row]), expected);
      exit(1);
    }
  for (void *memory : {(void *)device_a, (void *)device_b, (void *)device_c}) CHECK(hipFree(memory));
}

template <class In, class Out> static void every_form(rocblas_handle handle, rocblas_datatype in, rocblas_datatype out) {
  for (Shape shape : {Shape{256, 256, 128}, Shape{131, 77, 203}, Shape{32, 48, 2048}})
    for (int transposed = 0; transposed < 4; transposed++) multiply<In, Out>(handle, in, out, shape, transposed & 1, transposed & 2);
}

int main(int argc, char **argv) {
  rocblas_handle handle;
  CHECK(rocblas_create_handle(&handle));
  for (std::string precision : std::vector<std::string>(argv + 1, argv + argc)) {
    if (precision == "f64") every_form<double, double>(handle, rocblas_datatype_f64_r, rocblas_datatype_f64_r);
    else if (precision == "f32") every_form<float, float>(handle, rocblas_datatype_f32_r, rocblas_datatype_f32_r);
    else if (precision == "f16") every_form<_Float16, float>(handle, rocblas_datatype_f16_r, rocblas_datatype_f32_r);
    else if (precision == "bf16") every_form<Bfloat16, float>(handle, rocblas_datatype_bf16_r, rocblas_datatype_f32_r);
    else if (precision == "i8") every_form<int8_t, int32_t>(handle, rocblas_datatype_i8_r, rocblas_datatype_i32_r);
    else return 2;
  }
  CHECK(rocblas_destroy_handle(handle));
  puts("ok");
}
