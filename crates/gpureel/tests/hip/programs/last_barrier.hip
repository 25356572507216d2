// Returns from main while a barrier is waiting for a signal, which another thread sets a moment later.
#include <hsa/hsa.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <thread>

static hsa_status_t choose_gpu(hsa_agent_t agent, void *gpu) {
  hsa_device_type_t type;
  hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
  if (type == HSA_DEVICE_TYPE_GPU) *(hsa_agent_t *)gpu = agent;
  return HSA_STATUS_SUCCESS;
}

int main() {
  hsa_agent_t gpu;
  hsa_queue_t *queue;
  hsa_signal_t gate;
  if (hsa_init() || hsa_iterate_agents(choose_gpu, &gpu) || hsa_signal_create(1, 0, nullptr, &gate)) return 1;
  if (hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue)) return 1;

  uint64_t place = hsa_queue_add_write_index_screlease(queue, 1);
  auto *barrier = (hsa_barrier_and_packet_t *)queue->base_address + place;
  memset(&barrier->reserved0, 0, sizeof *barrier - sizeof barrier->header);
  barrier->dep_signal[0] = gate;
  __atomic_store_n(&barrier->header, HSA_PACKET_TYPE_BARRIER_AND, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, place);

  std::thread([=] { usleep(30000), hsa_signal_store_screlease(gate, 0); }).detach();
  puts("ok");
}
