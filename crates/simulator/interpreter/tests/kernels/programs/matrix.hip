// A kernel for each matrix instruction. It loads each lane's registers as they are, and stores those of the result.
// matrix.rs adds a line for each kernel. A lane has 128 bytes in each array.
using u32 = unsigned;
template <class T, int count> using vector = T __attribute__((ext_vector_type(count)));
template <class T> __attribute__((device)) T load(const char *from) { return *(const T *)from; }

#define KERNEL(name, A, B, C, ...) \
  extern "C" __attribute__((global)) void name(char *out, const char *in_a, const char *in_b, const char *in_c, \
                                               const char *in_indices) { \
    u32 at = 128 * __builtin_amdgcn_workitem_id_x(); \
    A a = load<A>(in_a + at); \
    B b = load<B>(in_b + at); \
    C c = load<C>(in_c + at); \
    int indices = load<int>(in_indices + at); \
    *(C *)(out + at) = __VA_ARGS__; \
  }
