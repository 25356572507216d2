// Arrays, textures and surfaces. Each case checks itself against the host's arithmetic, and prints "ok".
#include <hip/hip_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "gpu.h"

#define EXPECT(condition) \
  if (!(condition)) printf("line %d: not %s\n", __LINE__, #condition), exit(1)
extern "C" __attribute__((weak)) int roctxRangePushA(const char *), roctxRangePop();
constexpr bool IS_ROCM_5 = HIP_VERSION_MAJOR == 5;
using Ints = std::vector<int>;

static Ints counting(size_t count, int from = 1) {
  Ints all(count);
  std::iota(all.begin(), all.end(), from);
  return all;
}

template <class T> hipArray_t array_of(hipExtent size, unsigned flags = 0, const T *data = nullptr) {
  hipMemcpy3DParms in{};
  hipChannelFormatDesc format = hipCreateChannelDesc<T>();
  CHECK(hipMalloc3DArray(&in.dstArray, &format, size, flags));
  in.extent = {size.width, std::max<size_t>(size.height, 1), std::max<size_t>(size.depth, 1)};
  in.srcPtr = {(void *)data, size.width * sizeof(T), size.width, in.extent.height}, in.kind = hipMemcpyHostToDevice;
  if (data) CHECK(hipMemcpy3D(&in));
  return in.dstArray;
}

template <class T = int> std::vector<T> contents(hipArray_t array, hipExtent size) {
  std::vector<T> all(size.width * size.height * size.depth);
  hipMemcpy3DParms out{};
  out.srcArray = array, out.dstPtr = {all.data(), size.width * sizeof(T), size.width, size.height};
  out.extent = size, out.kind = hipMemcpyDeviceToHost;
  CHECK(hipMemcpy3D(&out));
  return all;
}

static hipResourceDesc resource_of(hipArray_t array) {
  hipResourceDesc it{hipResourceTypeArray};
  it.res.array.array = array;
  return it;
}

static hipTextureObject_t texture_of(hipResourceDesc resource, hipTextureDesc sampling = {}) {
  hipTextureObject_t made;
  CHECK(hipCreateTextureObject(&made, &resource, &sampling, nullptr));
  return made;
}

// Each of HIP's calls that copies to or from an array, with all that the array holds checked after it.
static void copies() {
  const Ints data = counting(999);
  Ints expected(12), back(12);
  hipArray_t array, other, line = array_of<int>({6, 0, 0}, 0, data.data());
  hipChannelFormatDesc format = hipCreateChannelDesc<int>();
  CHECK(hipMallocArray(&array, &format, 4, 3, 0));
  HIP_ARRAY_DESCRIPTOR flat{4, 3, HIP_AD_FORMAT_SIGNED_INT32, 1};
  CHECK(hipArrayCreate(&other, &flat));
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  int *device = upload(data), *pinned;
  CHECK(hipHostMalloc(&pinned, 48));
#define HOLDS(array, ...) EXPECT((contents(array, {4, 3, 1}) == Ints{__VA_ARGS__}))

  CHECK(hipMemcpyToArray(array, 0, 0, data.data(), 48, hipMemcpyHostToDevice));
  CHECK(hipMemcpy2DToArray(array, 4, 1, &data[99], 40, 8, 2, hipMemcpyHostToDevice));
  HOLDS(array, 1, 2, 3, 4, 5, 100, 101, 8, 9, 110, 111, 12);
  CHECK(hipMemcpy2DToArrayAsync(array, 12, 0, device, 4, 4, 3, hipMemcpyDeviceToDevice, stream));
  CHECK(hipMemcpy2DFromArrayAsync(pinned, 8, array, 8, 1, 8, 2, hipMemcpyDeviceToHost, stream));
  CHECK(hipStreamSynchronize(stream));
  EXPECT((Ints(pinned, pinned + 4) == Ints{101, 2, 111, 3}));
  CHECK(hipMemcpy2DFromArray(&back[1], 20, array, 4, 1, 8, 2, hipMemcpyDeviceToHost));
  EXPECT((back == Ints{0, 100, 101, 0, 0, 0, 110, 111, 0, 0, 0, 0}));
  CHECK(hipMemcpyFromArray(back.data(), array, 0, 0, 48, hipMemcpyDeviceToHost));
  EXPECT(back == contents(array, {4, 3, 1}));

  hip_Memcpy2D rows{};
  rows.srcMemoryType = hipMemoryTypeHost, rows.srcHost = data.data(), rows.srcPitch = 40, rows.srcXInBytes = 8, rows.srcY = 2;
  rows.dstMemoryType = hipMemoryTypeArray, rows.dstArray = other, rows.WidthInBytes = 16, rows.Height = 3;
  CHECK(hipMemcpyParam2D(&rows));
  HOLDS(other, 23, 24, 25, 26, 33, 34, 35, 36, 43, 44, 45, 46);
  HIP_MEMCPY3D box{};
  box.srcMemoryType = box.dstMemoryType = hipMemoryTypeArray, box.srcArray = array, box.dstArray = other;
  box.srcXInBytes = 4, box.srcY = 1, box.dstXInBytes = 8, box.WidthInBytes = 8, box.Height = 2, box.Depth = 1;
  CHECK(hipDrvMemcpy3DAsync(&box, stream));
  HOLDS(other, 23, 24, 100, 101, 33, 34, 110, 111, 43, 44, 45, 46);
  CHECK(hipMemcpyHtoA(line, 8, &data[49], 8));
  CHECK(hipMemcpyAtoH(back.data(), line, 4, 16));
  EXPECT((Ints(&back[0], &back[4]) == Ints{2, 50, 51, 5}));
  CHECK(hipFreeArray(array));
  CHECK(hipArrayDestroy(other));

#if HIP_VERSION_MAJOR > 5
  array = array_of<int>({4, 3, 0}, 0, data.data()), other = array_of<int>({4, 3, 0}, 0, &data[20]);
  CHECK(hipMemcpy2DArrayToArray(other, 0, 2, array, 8, 1, 8, 1, hipMemcpyDeviceToDevice));
  CHECK(hipMemcpyDtoA(array, 4, device + 70, 8));
  CHECK(hipMemcpyAtoA(other, 0, array, 4, 12));
  HOLDS(other, 71, 72, 4, 24, 25, 26, 27, 28, 7, 8, 31, 32);
  CHECK(hipMemcpyAtoD(device + 1, other, 8, 8));
  EXPECT((download(device, 4) == Ints{1, 4, 24, 4}));
  CHECK(hipMemcpyHtoAAsync(line, 20, &data[6], 4, stream));
  CHECK(hipMemcpyAtoHAsync(back.data(), line, 16, 8, stream));
  CHECK(hipStreamSynchronize(stream));
  EXPECT(back[0] == 5 && back[1] == 7);
#endif

  for (unsigned flags : {hipArrayDefault, hipArrayLayered}) {
    hipMemcpy3DParms in{};
    in.dstArray = array_of<int>({3, 2, 2}, flags, data.data()), in.dstPos = {1, 1, 0}, in.extent = {2, 1, 2};
    in.srcPtr = {(void *)data.data(), 40, 10, 5}, in.srcPos = {4, 1, 1}, in.kind = hipMemcpyHostToDevice;
    CHECK(hipMemcpy3D(&in));
    EXPECT((contents(in.dstArray, {3, 2, 2}) == Ints{1, 2, 3, 4, 62, 63, 7, 8, 9, 10, 112, 113}));
  }
  hipExtent layers = IS_ROCM_5 ? hipExtent{4, 3, 1} : hipExtent{4, 1, 3};
  hipMemcpy3DParms in{};
  in.dstArray = array_of<int>({4, 0, 3}, hipArrayLayered), in.extent = layers;
  in.srcPtr = {(void *)data.data(), 16, 4, layers.height}, in.kind = hipMemcpyHostToDevice;
  CHECK(hipMemcpy3D(&in));
  EXPECT(contents(in.dstArray, layers) == counting(12));
}

// ROCm 5 passes over the offset, and copies the start of the allocation.
static void offset() {
  hipArray_t array = array_of<int>({4, 0, 0});
  CHECK(hipMemcpy2DToArray(array, 0, 0, upload(counting(99)) + 10, 16, 16, 1, hipMemcpyDeviceToDevice));
  EXPECT(contents(array, {4, 1, 1}) == counting(4, IS_ROCM_5 ? 1 : 11));
}

// More than a replay copies at once, and a second array that is read before it is written.
static void large() {
  Ints data = counting(4100 * 260);
  hipArray_t array = array_of<int>({4100, 260, 0}, 0, data.data());
  EXPECT(contents(array, {4100, 260, 1}) == data);
  CHECK(hipFreeArray(array));
  CHECK(hipFreeArray(array_of<int>({8, 8, 0}, 0, data.data())));
  contents(array_of<int>({8, 8, 0}), {8, 8, 1});
}

// An element of a row of an array, and the same of linear memory.
template <class T> __global__ void fetch(T *out, hipTextureObject_t array, hipTextureObject_t linear) {
  out[2 * threadIdx.x] = tex2D<T>(array, threadIdx.x, 1);
  out[2 * threadIdx.x + 1] = tex1Dfetch<T>(linear, 8 + threadIdx.x);
}

// Reads a `Stored`, each of whose channels is a `Channel`, as a `Read` of the floats that `meaning` gives, or as it is.
template <class Stored, class Channel, class Read = Stored> void format(float (*meaning)(Channel) = nullptr) {
  std::vector<Stored> data(16);
  Channel *channels = (Channel *)data.data();
  constexpr int CHANNELS = sizeof(Stored) / sizeof(Channel);
  for (int i = 0; i < 16 * CHANNELS; i++) channels[i] = i % 5 ? Channel(i * 7717 - 50000) : std::numeric_limits<Channel>::lowest();
  hipTextureDesc sampling{};
  sampling.readMode = meaning ? hipReadModeNormalizedFloat : hipReadModeElementType;
  hipResourceDesc linear{hipResourceTypeLinear};
  linear.res.linear = {upload(data), hipCreateChannelDesc<Stored>(), 16 * sizeof(Stored)};
  hipTextureObject_t textures[] = {texture_of(resource_of(array_of({8, 2, 0}, 0, data.data())), sampling), texture_of(linear, sampling)};
  Read *out = allocate<Read>(16);
  fetch<<<1, 8>>>(out, textures[0], textures[1]);
  auto found = download(out, 16);
  for (int i = 0; i < 16; i++) {
    if (!meaning) EXPECT(!memcmp(&found[i], &data[8 + i / 2], sizeof(Read)));
    for (int c = 0; meaning && c < CHANNELS; c++) EXPECT(((float *)&found[i])[c] == meaning(channels[(8 + i / 2) * CHANNELS + c]));
  }
  for (auto texture : textures) CHECK(hipDestroyTextureObject(texture));
}

static void formats() {
  format<char, char>();
  format<ushort2, unsigned short>();
  format<int4, int>();
  format<float2, float>();
  format<unsigned char, unsigned char, float>([](unsigned char it) { return it / 255.0f; });
  format<char4, char>();
  format<short, short, float>([](short it) { return std::max(it / 32767.0f, -1.0f); });
}

struct Shapes {
  hipTextureObject_t line, plane, pitched, volume, layers;
};

__global__ void sample(float *out, const Shapes *of, const float3 *points) {
  float3 at = points[threadIdx.x];
  out += 5 * threadIdx.x;
  out[0] = tex1D<float>(of->line, at.x);
  out[1] = tex2D<float>(of->plane, at.x, at.y);
  out[2] = tex2D<float>(of->pitched, at.x, at.y);
  out[3] = of->volume ? tex3D<float>(of->volume, at.x, at.y, at.z) : 0;
  out[4] = of->layers ? tex2DLayered<float>(of->layers, at.x, at.y, threadIdx.x % 4) : 0;
}

// A sample of 4 elements each way, as CUDA's guide defines it. Coordinates beyond `axes` are whole.
static float sampled(const float *data, hipTextureDesc how, int axes, std::vector<float> at, int axis = 0) {
  if (axis == 3) return *data;
  float x = axis < axes && how.normalizedCoords ? 4 * at[axis] : at[axis];
  auto element = [&](int i) {
    if (how.addressMode[0] == hipAddressModeWrap) i &= 3;
    if (how.addressMode[0] == hipAddressModeMirror) i = i & 4 ? ~i & 3 : i & 3;
    if (how.addressMode[0] == hipAddressModeBorder && (i < 0 || i > 3)) return 0.0f;
    return sampled(data + (std::clamp(i, 0, 3) << 2 * axis), how, axes, at, axis + 1);
  };
  if (axis >= axes || how.filterMode == hipFilterModePoint) return element(floorf(x));
  float first = floorf(x - 0.5f), weight = x - 0.5f - first;
  return (1 - weight) * element(first) + weight * element(first + 1);
}

static void sampling() {
  std::vector<float> data(64), spread(4 * 64);
  for (int i = 0; i < 64; i++) data[i] = spread[i % 16 / 4 * 64 + i % 4 + i / 16 * 4] = i * 37 % 101;
  hipResourceDesc pitched{hipResourceTypePitch2D};
  pitched.res.pitch2D = {upload(spread), hipCreateChannelDesc<float>(), 4, 4, 256};
  auto resource = [&](hipExtent size, unsigned flags = 0) { return resource_of(array_of(size, flags, data.data())); };
  hipResourceDesc resources[] = {resource({4, 0, 0}), resource({4, 4, 0}), pitched, resource({4, 4, 4}), resource({4, 4, 4}, hipArrayLayered)};

  for (auto filter : {hipFilterModePoint, hipFilterModeLinear})
    for (auto edge : {hipAddressModeWrap, hipAddressModeClamp, hipAddressModeMirror, hipAddressModeBorder}) {
      hipTextureDesc how{{edge, edge, edge}, filter};
      how.normalizedCoords = edge != hipAddressModeClamp;
      std::vector<float3> points;
      for (int i = 0; i < 64; i++) points.push_back((float3(i * 5 % 67, i * 11 % 61, i * 3 % 59) - 17) / (how.normalizedCoords ? 32.0f : 8.0f));
      // gfx90a cannot filter a volume or layers.
      hipTextureObject_t textures[5] = {};
      for (int i = 0; i < 5; i++)
        EXPECT(hipCreateTextureObject(&textures[i], &resources[i], &how, nullptr) == hipSuccess || (i > 2 && hipGetLastError()));
      float *out = allocate<float>(5 * 64);
      sample<<<1, 64>>>(out, (Shapes *)upload(std::vector(textures, textures + 5)), upload(points));
      auto found = download(out, 5 * 64);
      for (int i = 0; i < 64; i++) {
        float x = points[i].x, y = points[i].y, z = points[i].z;
        EXPECT(found[5 * i] == sampled(data.data(), how, 1, {x, 0, 0}));
        EXPECT(found[5 * i + 1] == sampled(data.data(), how, 2, {x, y, 0}) && found[5 * i + 2] == found[5 * i + 1]);
        EXPECT(!textures[3] || found[5 * i + 3] == sampled(data.data(), how, 3, {x, y, z}));
        EXPECT(!textures[4] || found[5 * i + 4] == sampled(data.data(), how, 2, {x, y, float(i % 4)}));
      }
      for (auto texture : textures) CHECK(hipDestroyTextureObject(texture));
    }
}

// These have instructions of their own, and the compiler makes their coordinates and the last result 16 bits wide.
__global__ void rarer(float4 *out, hipTextureObject_t plane) {
#ifdef __gfx908__
  out[0] = tex2Dgather<float4>(plane, 1, 1, IS_ROCM_5);  // Its headers count channels from 1.
  out[1] = {tex2DLod<float>(plane, 1.5f, 0.5f, 0), tex2DGrad<float>(plane, 0.5f, 1.5f, {0, 0}, {0, 0}), 0, 0};
  *(_Float16 *)&out[1].z = tex2D<float>(plane, 1.5f, 1.5f);
#endif
}

static void gather() {
  float data[] = {1, 2, 3, 4};
  float4 *out = allocate<float4>(2);
  rarer<<<1, 1>>>(out, texture_of(resource_of(array_of({2, 2, 0}, 0, data))));
  auto found = download((float *)out, 7);
  EXPECT(((short *)&found.back())[0] == 0x4400);
  found.pop_back();
  EXPECT((found == std::vector<float>{3, 4, 2, 1, 2, 3}));
}

// Its launches divide by 8, by 4 and by the values themselves, and the second is in a range.
__global__ void divide(hipSurfaceObject_t surface, hipTextureObject_t by, int which) {
  float value;
  surf2Dread(&value, surface, threadIdx.x * sizeof value, threadIdx.y);
  surf2Dwrite(value / (which < 2 ? tex1Dfetch<float>(by, which) : value), surface, threadIdx.x * sizeof value, threadIdx.y);
}

static void surfaces() {
  std::vector<float> data(32, 64);
  data[9] = 0;
  hipResourceDesc array = resource_of(array_of({8, 4, 0}, IS_ROCM_5 ? 0 : hipArraySurfaceLoadStore, data.data())), linear{hipResourceTypeLinear};
  linear.res.linear = {upload<float>({8, 4}), hipCreateChannelDesc<float>(), 8};
  hipSurfaceObject_t surface;
  CHECK(hipCreateSurfaceObject(&surface, &array));
  hipTextureObject_t by = texture_of(linear);
  divide<<<1, dim3(8, 4)>>>(surface, by, 0);
  if (roctxRangePushA) roctxRangePushA("second");
  divide<<<1, dim3(8, 4)>>>(surface, by, 1);
  if (roctxRangePushA) roctxRangePop();
  auto found = contents<float>(array.res.array.array, {8, 4, 1});
  EXPECT(std::count(found.begin(), found.end(), 2) == 31 && found[9] == 0);
  divide<<<1, dim3(8, 4)>>>(surface, by, 2);
  EXPECT(std::isnan(contents<float>(array.res.array.array, {8, 4, 1})[9]));
  CHECK(hipDestroySurfaceObject(surface));
  CHECK(hipFreeArray(array.res.array.array));
}

// A graph fills an array and reads it. Nothing is destroyed but by the resets, after which addresses come again.
static void resets() {
  for (int round = 0; round < 4; round++) {
    hipArray_t array = array_of<int>({8, 2, 0});
    hipResourceDesc linear{hipResourceTypeLinear};
    int *in = upload(counting(16, round)), *out = allocate<int>(16);
    linear.res.linear = {in, hipCreateChannelDesc<int>(), 64};
    hipTextureObject_t textures[] = {texture_of(resource_of(array)), texture_of(linear)};
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t ready;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    CHECK(hipMemcpy2DToArrayAsync(array, 0, 0, in, 32, 32, 2, hipMemcpyDeviceToDevice, stream));
    fetch<<<1, 8, 0, stream>>>(out, textures[0], textures[1]);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    CHECK(hipGraphLaunch(ready, stream));
    EXPECT(download(out, 2) == Ints(2, round + 8));
    CHECK(hipDeviceReset());
  }
}

int main(int argc, char **argv) {
#define CASE(name) \
  if (!strcmp(argv[i], #name)) name(); else
  for (int i = 1; i < argc; i++) CASE(copies) CASE(offset) CASE(large) CASE(formats) CASE(sampling) CASE(gather) CASE(surfaces) CASE(resets) return 2;
  puts("ok");
}
