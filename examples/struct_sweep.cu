// Sweeps a mesh whose device pointers lie in structs: in a kernel's argument, and in device memory itself.
// Nothing in the API calls says which of those bytes are pointers.
#include "gpu.h"

constexpr int ZONES = 6, CELLS = 2048, SWEEPS = 4;

struct Zone {
  int weight;
  int *cells;
  const int *upwind;
};

struct Mesh {
  short zone_count;
  const Zone *zones;
  int *flux;
};

__global__ void sweep(Mesh mesh) {
  int i = thread_index();
  for (int z = 0; z < mesh.zone_count; z++) {
    Zone zone = mesh.zones[z];
    zone.cells[i] += zone.upwind ? zone.upwind[i] : 1;
    mesh.flux[i] += zone.weight * zone.cells[i];
  }
}

int main() {
  std::vector<std::vector<int>> cells(ZONES, std::vector<int>(CELLS));
  std::vector<Zone> zones;
  for (int z = 0; z < ZONES; z++) {
    for (int i = 0; i < CELLS; i++) cells[z][i] = (i + 31 * z) % 97;
    zones.push_back({z + 1, upload(cells[z]), z ? zones.back().cells : nullptr});
  }
  std::vector<int> expected(CELLS);
  Zone *device_zones = upload(zones);
  Mesh mesh{ZONES, device_zones, upload(expected)};

  for (int round = 0; round < SWEEPS; round++) {
    sweep<<<CELLS / BLOCK, BLOCK>>>(mesh);
    for (int z = 0; z < ZONES; z++) {
      for (int i = 0; i < CELLS; i++) {
        cells[z][i] += z ? cells[z - 1][i] : 1;
        expected[i] += zones[z].weight * cells[z][i];
      }
    }
  }
  std::vector<int> flux = download(mesh.flux, CELLS);

  for (Zone zone : zones) CHECK(GPU(Free)(zone.cells));
  CHECK(GPU(Free)(device_zones));
  CHECK(GPU(Free)(mesh.flux));
  return verdict("struct_sweep", flux, expected);
}
