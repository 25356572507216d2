// A tool of HSA's that plays another profiler, a newer runtime or a partitioned card. PART names the function that does so.
// It spells out the little of HSA's tables that it needs, so one build serves every release from ROCm 5.6 on.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INIT = 0, ITERATE_AGENTS = 5, AGENT_INFO = 6, QUEUE_CREATE = 7, ADD_WRITE_INDEX = 24 };
enum { SET_MASK = 10, INTERCEPT_CREATE = 37, INTERCEPT_REGISTER = 38, SET_PRIORITY = 39, DESCRIBED_CREATE = 86 };

typedef struct { uint32_t major, bytes, step, reserved; void *slots[256]; } Table;
typedef struct { uint32_t version[4]; Table *core, *amd; } Tables;
typedef int Create(uint64_t agent, uint32_t size, uint32_t type, void *handler, void *data, uint32_t private_bytes,
                   uint32_t group_bytes, void **queue);
#define CREATE_PARAMETERS \
  uint64_t agent, uint32_t size, uint32_t type, void *handler, void *data, uint32_t private_bytes, uint32_t group_bytes, void **queue
#define CREATE_ARGUMENTS agent, size, type, handler, data, private_bytes, group_bytes, queue

// The tables as this tool found them.
static Table core, amd;

// Two builds of this file, one loaded before gpureel's library and one after it, hand a pointer over.
static void hand_over(void *pointer) {
  char text[32];
  sprintf(text, "%p", pointer);
  setenv("HANDED_OVER", text, 1);
}
static void *handed_over(void) { return (void *)strtoull(getenv("HANDED_OVER"), NULL, 16); }

// ---- A profiler that makes plain queues, and watches what is written to them.

static void *plain_queues[64];
static _Atomic int plain_count;

static int create_plain(CREATE_PARAMETERS) {
  int status = ((Create *)core.slots[QUEUE_CREATE])(CREATE_ARGUMENTS);
  if (!status) plain_queues[plain_count++] = *queue;
  return status;
}
static uint64_t watch_writes(void *queue, uint64_t count) {
  for (int i = 0; i < plain_count; i++)
    if (plain_queues[i] == queue) fputs("the other tool saw a packet\n", stderr);
  return ((uint64_t(*)(void *, uint64_t))core.slots[ADD_WRITE_INDEX])(queue, count);
}
void watches_queues(Tables *tables) {
  tables->core->slots[QUEUE_CREATE] = create_plain;
  tables->core->slots[ADD_WRITE_INDEX] = watch_writes;
}

// ---- A profiler that intercepts queues, as gpureel does.

static void see_packets(const uint8_t *packets, uint64_t count, uint64_t place, void *data, void (*write)(const void *, uint64_t)) {
  for (uint64_t i = 0; i < count; i++)
    if (packets[64 * i] == 2) fputs("the other tool saw a packet\n", stderr);
  write(packets, count);
}
static int create_intercepting(CREATE_PARAMETERS) {
  if (type == 2) return ((Create *)core.slots[QUEUE_CREATE])(CREATE_ARGUMENTS);
  int status = ((Create *)amd.slots[INTERCEPT_CREATE])(CREATE_ARGUMENTS);
  return status ? status : ((int (*)(void *, void *, void *))amd.slots[INTERCEPT_REGISTER])(*queue, see_packets, NULL);
}
void intercepts_queues(Tables *tables) { tables->core->slots[QUEUE_CREATE] = create_intercepting; }

// ---- A runtime that makes its queues by a way that gpureel does not know.

void keeps_queue_create(Tables *tables) { hand_over(core.slots[QUEUE_CREATE]); }
void restores_queue_create(Tables *tables) { tables->core->slots[QUEUE_CREATE] = handed_over(); }

// ---- A runtime whose table has hsa_amd_queue_create, and whose HIP makes its queues with that.

typedef struct {
  uint16_t version, flags;
  uint8_t engine, reserved_header[3];
  uint32_t bytes, priority;
  void *handler, *data, *queue;
  const uint32_t *mask;
  uint32_t type, private_bytes, mask_bits, reserved[9];
} Description;

static struct { Table longer, *real; } newer;

static int say_priority(void *queue, uint32_t priority) {
  fprintf(stderr, "priority %u\n", priority);
  return ((int (*)(void *, uint32_t))amd.slots[SET_PRIORITY])(queue, priority);
}
static int say_mask(void *queue, uint32_t bits, const uint32_t *mask) {
  fprintf(stderr, "mask of %u bits: %x\n", bits, *mask);
  return 0;
}
void lengthens_table(Tables *tables) {
  newer.real = tables->amd;
  newer.longer = amd;
  newer.longer.bytes = 16 + 8 * (DESCRIBED_CREATE + 1);
  newer.longer.slots[SET_PRIORITY] = say_priority;
  newer.longer.slots[SET_MASK] = say_mask;
  // Any function of HSA's own will do, since an intercepting queue is made in its place.
  newer.longer.slots[DESCRIBED_CREATE] = core.slots[INIT];
  tables->amd = &newer.longer;
  hand_over(&newer);
}
static int create_from_description(uint64_t agent, Description *d, uint32_t count) {
  return create_plain(agent, d->bytes / 64, d->type, d->handler, d->data, d->private_bytes, UINT32_MAX, &d->queue);
}
void lengthens_table_and_watches_queues(Tables *tables) {
  lengthens_table(tables);
  newer.longer.slots[DESCRIBED_CREATE] = create_from_description;
  tables->core->slots[ADD_WRITE_INDEX] = watch_writes;
}
static int create_described(CREATE_PARAMETERS) {
  static const uint32_t mask = 0xff;
  Description d = {.version = 1, .flags = 1, .bytes = 64 * size, .priority = 2, .handler = handler, .data = data,
                   .mask = &mask, .type = type, .private_bytes = private_bytes, .mask_bits = 32};
  int (*create)(uint64_t, Description *, uint32_t) = amd.slots[DESCRIBED_CREATE];
  int status = create(agent, &d, 1);
  *queue = d.queue;
  return status;
}
void describes_queues(Tables *tables) {
  tables->amd = ((typeof(newer) *)handed_over())->real;
  memcpy(tables->amd->slots, amd.slots, tables->amd->bytes - 16);
  tables->core->slots[QUEUE_CREATE] = create_described;
}

// ---- A card whose GPUs are partitions: they differ only in their PCI function, and share a UUID.

static uint64_t gpus[8];
static int gpu_count;

static int agent_info(uint64_t agent, int attribute, void *value) {
  enum { PCI_ADDRESS = 0xa006, UUID = 0xa011 };
  int status = ((int (*)(uint64_t, int, void *))core.slots[AGENT_INFO])(agent, attribute, value);
  for (int i = 0; i < gpu_count; i++) {
    if (gpus[i] == agent && attribute == PCI_ADDRESS) *(uint32_t *)value = 0x0500 | i;
    if (gpus[i] == agent && attribute == UUID) strcpy(value, "GPU-00000000deadbeef");
  }
  return status;
}
static int note_gpu(uint64_t agent, void *data) {
  enum { DEVICE = 17, GPU = 1 };
  uint32_t device;
  agent_info(agent, DEVICE, &device);
  if (device == GPU) gpus[gpu_count++] = agent;
  return 0;
}
void partitions(Tables *tables) {
  ((int (*)(void *, void *))core.slots[ITERATE_AGENTS])(note_gpu, NULL);
  tables->core->slots[AGENT_INFO] = agent_info;
}

bool OnLoad(Tables *tables) {
  memcpy(&core, tables->core, tables->core->bytes);
  memcpy(&amd, tables->amd, tables->amd->bytes);
  PART(tables);
  return true;
}
