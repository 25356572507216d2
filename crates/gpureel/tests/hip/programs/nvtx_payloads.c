// NVTX's calls that take payloads, mixed with the plain ones. It exits with 1 at a wrong level.
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stddef.h>

struct Pointed { int rank; const char *name; };
struct Embedded { char name[8]; };

static uint64_t schema(nvtxDomainHandle_t domain, const char *name, nvtxPayloadSchemaEntry_t *entries, size_t count) {
  nvtxPayloadSchemaAttr_t attributes = {0};
  attributes.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                         NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
  attributes.name = name, attributes.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC;
  attributes.entries = entries, attributes.numEntries = count;
  return nvtxPayloadSchemaRegister(domain, &attributes);
}

int main(void) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  nvtxPayloadSchemaEntry_t entries[] = {
      {0, NVTX_PAYLOAD_ENTRY_TYPE_INT},
      {NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, .offset = offsetof(struct Pointed, name)},
      {NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, .arrayOrUnionDetail = 8},
  };
  struct Pointed pointed = {1, "pointed"};
  struct Embedded embedded = {{'e', 'm', 'b', 'e', 'd', 'd', 'e', 'd'}};
  nvtxPayloadData_t nameless = {schema(domain, "schema", entries, 1), sizeof(int), &pointed};
  nvtxPayloadData_t by_pointer = {schema(domain, 0, entries, 2), sizeof pointed, &pointed};
  nvtxPayloadData_t in_place = {schema(domain, 0, entries + 2, 1), sizeof embedded, &embedded};
  nvtxEventAttributes_t plain = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  plain.messageType = NVTX_MESSAGE_TYPE_ASCII, plain.message.ascii = "plain";

  int wrong = nvtxDomainRangePushEx(domain, &plain) != 0 || nvtxRangePopPayload(domain, &nameless, 1) != 0;
  nvtxRangeId_t id = nvtxRangeStartPayload(domain, &in_place, 1);
  wrong |= nvtxRangePushPayload(domain, &by_pointer, 1) != 0;
  nvtxRangeEndPayload(domain, id, &nameless, 1);
  wrong |= nvtxDomainRangePop(domain) != 0;
  nvtxMarkPayload(domain, &nameless, 1);
  return wrong || !nvtxDomainIsEnabled(domain);
}
